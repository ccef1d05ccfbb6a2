"""A network as C, as Python, or as a drawing."""
