"""Threshold networks, which the grid world runs and the GA breeds."""
