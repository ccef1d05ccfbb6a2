"""Lehman and Stanley (2011): does a search for novelty beat a search for the goal?"""
