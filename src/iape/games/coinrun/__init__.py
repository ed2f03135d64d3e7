"""Procgen's CoinRun on the device, level for level."""

from iape.games.coinrun.env import CoinRun

__all__ = ["CoinRun"]
