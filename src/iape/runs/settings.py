"""Where release 0.1.0 kept `Settings`, and where its pickles look for it."""

from iape.config.settings import Settings

__all__ = ["Settings"]
