"""The built-in encoders: floats [N, *shape] -> features [N, units]."""

import math
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from iape.networks.convolution import convolve
from iape.networks.pooled_patches import pool_patches
from iape.observations import ObservationSpec

IMPALA_CHANNELS = (16, 32, 32)
POOLED_CHANNELS, GLANCES = (16, 32), 4
SMALL_CHANNELS = 32
BATCH_NORM_MOMENTUM = 0.9


class Inits(NamedTuple):
    dense: Initializer
    convolution: Initializer


ENCODER_INITS = {
    "fan_in": Inits(nn.initializers.he_normal(), nn.initializers.lecun_normal()),
    # TensorFlow's, and so OpenAI's.
    "glorot": Inits(nn.initializers.glorot_uniform(), nn.initializers.glorot_uniform()),
}


class Dense(nn.Module):
    """A dense layer, then `layers` - 1 residual ones. The other encoders end with it."""

    spec: ObservationSpec
    units: int = 256
    layers: int = 1
    norm: str = "batch"
    dtype: Any = jnp.float32
    width: int = 1  # It multiplies the channels of every convolution.
    inits: Inits = ENCODER_INITS["fan_in"]

    needs_picture: ClassVar[bool] = False
    # Roughly, what the backward pass keeps for each entry of an observation.
    activation_bytes: ClassVar[int] = 8

    @nn.compact
    def __call__(self, observations: Array, learning: bool = False) -> Array:
        if self.needs_picture:
            pictures, rest = self.spec.split(observations)
            maps = self._maps(pictures, learning)
            observations = jnp.concatenate([maps.reshape(len(maps), -1), rest], axis=1)
        features = self._layer(observations.reshape(len(observations), -1), "output")
        for layer in range(1, self.layers):
            features += self._layer(features, f"residual{layer}")
        return features

    def _maps(self, maps: Array, learning: bool) -> Array:
        return maps

    def _layer(self, inputs: Array, name: str) -> Array:
        features = self._dense(inputs, self.units, name)
        if self.norm == "layer":
            features = nn.LayerNorm(dtype=self.dtype, name=f"{name}_norm")(features)
        return nn.relu(features)

    def _dense(self, inputs: Array, units: int, name: str) -> Array:
        return nn.Dense(units, kernel_init=self.inits.dense, dtype=self.dtype, name=name)(inputs)


class Impala(Dense):
    needs_picture: ClassVar[bool] = True
    activation_bytes: ClassVar[int] = 130

    def _maps(self, maps: Array, learning: bool) -> Array:
        init = self.inits.convolution
        for stage, channels in enumerate(IMPALA_CHANNELS):
            maps = Convolution(self.width * channels, init, pool=True, name=f"stage{stage}")(maps)
            for block in range(2):
                name = f"stage{stage}_block{block}"
                maps = ResidualBlock(self.norm == "batch", init, name=name)(maps, learning)
        return nn.relu(maps)


class Impoola(Impala):
    """Impala's stages, then a mean over positions (Trumpp et al. 2025)."""

    def _maps(self, maps: Array, learning: bool) -> Array:
        return super()._maps(maps, learning).mean(axis=(1, 2))


class Pooled(Dense):
    """It pools early, so that a sprite reads the same wherever it is, and a CPU can train it.

    Its result has the whole map, for games that follow the player, and summaries of the map that
    hold for any place.
    """

    needs_picture: ClassVar[bool] = True
    activation_bytes: ClassVar[int] = 20

    def _maps(self, maps: Array, learning: bool) -> Array:
        first, second = (self.width * channels for channels in POOLED_CHANNELS)
        init = self.inits.convolution
        kernel = self.param("patches", self.inits.dense, (4 * maps.shape[-1], first))
        bias = self.param("patches_bias", nn.initializers.zeros, (first,))
        maps = nn.relu(pool_patches(maps, kernel.astype(maps.dtype)) + bias.astype(maps.dtype))
        maps = Convolution(second, init, pool=True, as_matrix=True, name="stage")(maps)
        maps = nn.relu(ResidualBlock(False, init, as_matrix=True, name="block")(maps, learning))
        summaries = maps.reshape(len(maps), -1) * 0.25, maps.mean(axis=(1, 2)), self._attended(maps)
        return jnp.concatenate(summaries, axis=1)

    def _attended(self, maps: Array) -> Array:
        """A few means over positions, each weighted by a softmax, and where each one looks."""
        count, height, width, _ = maps.shape
        places = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].reshape(2, -1).T
        cells = maps.reshape(count, height * width, -1)
        weights = nn.softmax(nn.Dense(GLANCES, dtype=self.dtype, name="glances")(cells), axis=1)
        seen = jnp.einsum("npk,npc->nkc", weights, cells)
        where = jnp.einsum("npk,pc->nkc", weights, places.astype(maps.dtype))
        return jnp.concatenate([seen, where], axis=-1).reshape(count, -1)


class Small(Dense):
    """Two convolutions whose stride is their size, so that each is one matrix product."""

    needs_picture: ClassVar[bool] = True
    activation_bytes: ClassVar[int] = 20

    def _maps(self, maps: Array, learning: bool) -> Array:
        for layer, side in enumerate((4 if min(maps.shape[1:3]) >= 32 else 2, 2)):
            count, height, width, channels = maps.shape
            maps = jnp.pad(maps, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
            rows, columns = maps.shape[1] // side, maps.shape[2] // side
            patches = maps.reshape(count, rows, side, columns, side * channels).swapaxes(2, 3)
            flat = patches.reshape(count * rows * columns, -1)
            maps = nn.relu(self._dense(flat, self.width * SMALL_CHANNELS, f"patches{layer}"))
            maps = maps.reshape(count, rows, columns, -1)
        return maps


ENCODERS = {"impala": Impala, "impoola": Impoola, "pooled": Pooled, "small": Small, "dense": Dense}


class Convolution(nn.Module):
    channels: int
    kernel_init: Initializer
    pool: bool = False
    use_bias: bool = True
    as_matrix: bool = False  # Muon moves only matrices.

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        shape = (3, 3, maps.shape[-1], self.channels)
        stored = (math.prod(shape[:3]), self.channels) if self.as_matrix else shape
        kernel = self.param("kernel", self.kernel_init, stored).reshape(shape)
        maps = convolve(maps, kernel.astype(maps.dtype), pool=self.pool)
        if self.use_bias:  # It commutes with the max-pool, and is cheaper after it.
            maps += self.param("bias", nn.initializers.zeros, (self.channels,)).astype(maps.dtype)
        return maps


class ResidualBlock(nn.Module):
    batch_norm: bool
    kernel_init: Initializer
    as_matrix: bool = False

    @nn.compact
    def __call__(self, inputs: Array, learning: bool) -> Array:
        maps = inputs
        for _ in range(2):
            maps = Convolution(
                maps.shape[-1],
                self.kernel_init,
                use_bias=not self.batch_norm,
                as_matrix=self.as_matrix,
            )(nn.relu(maps))
            if self.batch_norm:
                norm = nn.BatchNorm(not learning, momentum=BATCH_NORM_MOMENTUM, dtype=maps.dtype)
                maps = norm(maps)
        return inputs + maps
