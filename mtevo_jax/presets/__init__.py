"""The papers' studies: the only place that pairs a world with an evolver."""
