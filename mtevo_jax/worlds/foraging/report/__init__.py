"""Foraging's own sections of a report."""
