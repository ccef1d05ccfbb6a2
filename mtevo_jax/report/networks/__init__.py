"""Drawings of a network of any kind: its nodes and links, or its matrices of weights."""
