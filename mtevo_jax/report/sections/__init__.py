"""The sections that every world's report has."""
