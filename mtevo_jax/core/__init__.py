"""What every world and evolver shares: populations, protocols and randomness."""
