"""A level and a seed mean the same whatever a user's program has told JAX."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import jax
import jax.numpy as jnp
from jax import Array

USUAL = (
    (jax.enable_x64, False),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.default_prng_impl, "threefry2x32"),
    (jax.threefry_partitionable, True),
)


@contextmanager
def usual_jax() -> Iterator[None]:
    """Also a decorator. JAX reads the last setting as it compiles, so that needs the jit inside."""
    with ExitStack() as stack:
        for setting, value in USUAL:
            if setting.value != value:
                stack.enter_context(setting(value))
        yield


def jax_has_started() -> bool:
    """Whether it has opened its devices. Its only public sign is to refuse this setting then."""
    before = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", before + 2)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", before)
    return False


def usual_key(key: Array) -> Array:
    """As Threefry's two words. Under vmap, an `rbg` key draws for all rows from the first."""
    words = (
        jax.random.key_data(key) if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key) else key
    )
    if len(words) == 2:
        return words
    with usual_jax():
        return jax.random.fold_in(jax.random.fold_in(jnp.asarray(words[:2]), words[2]), words[3])


def uniforms(key: Array, count: int) -> Array:
    """What `jax.random.uniform` gives under the usual settings, inside any jit."""
    words = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count, dtype=jnp.uint32))
    return ((words[:, 0] ^ words[:, 1]) >> 9).astype(jnp.float32) * 2.0**-23
