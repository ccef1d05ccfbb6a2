"""Run a study: batches, workers, clusters, checkpoints and the forecast."""
