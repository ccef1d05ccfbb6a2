"""Landscapes, lesions and modularity of grid networks."""
