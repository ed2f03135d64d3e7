"""Plays an agent: episodes, scores, recordings and films."""
