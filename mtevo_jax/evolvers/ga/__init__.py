"""The genetic algorithm, and its operators as pure functions."""
