"""The kinds of network: each one's genome, variation, step and file."""
