"""The sections of a grid study's report."""
