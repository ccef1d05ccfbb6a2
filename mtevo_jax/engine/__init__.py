"""The compiled loop, for any problem and any evolver, and the rollout of any world."""
