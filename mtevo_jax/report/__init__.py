"""A report, for any world: its parts, its statistics, its plots and its page."""
