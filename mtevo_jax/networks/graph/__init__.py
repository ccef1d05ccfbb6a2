"""Recurrent networks of any shape, which NEAT grows."""
