"""Novelty search: any evolver, rewarded for behaving unlike the others."""
