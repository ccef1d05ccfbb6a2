"""What makes a class on the public world interface a world of a study."""
