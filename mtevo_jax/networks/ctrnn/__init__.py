"""Continuous-time recurrent neural networks (Beer, 1995)."""
