"""One folder for each paper: its study files, its published values and its verdict."""
