"""A user's world, from one class with a robot's start, senses, step and score."""
