"""Heinerman et al. (2017): is social learning more than parameter tuning?"""
