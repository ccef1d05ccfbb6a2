"""Gauci et al. (2014): can robots gather with one binary sensor and no memory?"""
