"""Evaluation, the measurements of the paper, statistics and figures."""
