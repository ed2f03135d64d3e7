"""A run's folder: its format, checkpoints, logs, results and lock. Nothing here builds a run."""
