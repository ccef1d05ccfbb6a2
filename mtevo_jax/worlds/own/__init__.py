"""A user's own Problems, which need no robot."""
