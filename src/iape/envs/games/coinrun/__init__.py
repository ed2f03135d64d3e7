"""Procgen's CoinRun on the device, level for level."""

from iape.envs.games.coinrun.env import CoinRun

__all__ = ["CoinRun"]
