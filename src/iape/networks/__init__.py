"""The encoders, the belief and the heads."""

from iape.networks.belief import Memory
from iape.networks.network import Inputs, Network, Outputs

__all__ = ["Inputs", "Memory", "Network", "Outputs"]
