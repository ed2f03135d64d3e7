"""Environments that Python has to step."""
