"""Commands, each run with `python -m iape.experiments.NAME`."""
