"""Bonuses for exploring: how one is called, and then one of them a file."""
