"""The grid's own sections of a report."""
