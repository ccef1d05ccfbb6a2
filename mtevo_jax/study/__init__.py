"""The host side of a study: its settings, batches and workers."""
