"""Threshold networks: binary neurons with weights of -1, 0 and 1."""
