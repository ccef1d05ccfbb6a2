"""The results folder: its layout, its manifest, and the files of its runs. It needs no JAX."""
