"""What every world and evolver shares: pytrees, populations, random draws and exact arithmetic."""
