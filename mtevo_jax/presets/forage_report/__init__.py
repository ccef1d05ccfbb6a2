"""The sections of a foraging study's report."""
