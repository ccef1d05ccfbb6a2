"""The maze's sections of the report."""
