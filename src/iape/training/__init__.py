"""Collecting and learning. The network, environment and loss arrive as arguments."""
