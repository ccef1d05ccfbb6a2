"""Landscapes, lesions and modularity of threshold networks in the grid."""
