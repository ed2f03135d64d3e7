"""Procgen's CoinRun on the device, level for level."""

from iape.envs.coinrun.env import CoinRun

__all__ = ["CoinRun"]
