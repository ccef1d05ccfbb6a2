"""A user's bare Problems, and gymnax's environments as such."""
