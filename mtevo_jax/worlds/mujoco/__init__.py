"""Robots that are MuJoCo models, simulated by MJX."""
