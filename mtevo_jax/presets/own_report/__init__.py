"""The report of a study of the user's own problems."""
