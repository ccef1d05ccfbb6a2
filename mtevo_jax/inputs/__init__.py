"""Reading users' files, and saying what is wrong with them."""
