"""MAP-Elites: the fittest genome of each kind of behaviour."""
