"""The compiled loop, for any problem and any evolver."""
