"""The kinds of network. Each has settings, a file, a genome and a step."""
