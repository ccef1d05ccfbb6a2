"""Recurrent networks of any shape, which NEAT breeds and the foraging world runs."""
