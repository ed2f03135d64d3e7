"""What the processes of a run tell each other. Every process must make the same calls."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from iape.errors import InputError, Interrupted, RunError


def from_all(value: Any) -> list[Any]:
    """Each process's value, in their order."""
    if jax.process_count() == 1:
        return [value]
    data = np.frombuffer(b"" if value is None else pickle.dumps(value), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(data)))
    if not sizes.any():
        return [None] * len(sizes)
    rows = multihost_utils.process_allgather(np.pad(data, (0, sizes.max() - len(data))))
    return [
        pickle.loads(row.tobytes()) if size else None for row, size in zip(rows, sizes, strict=True)
    ]


def from_one(process: int, value: Any) -> Any:
    """That process's value, which may be large."""
    if jax.process_count() == 1:
        return value
    sends = process == jax.process_index()
    data = np.frombuffer(pickle.dumps(value if sends else None), np.uint8)
    size = from_all(len(data))[process]
    shared = multihost_utils.broadcast_one_to_all(np.resize(data, size), is_source=sends)
    return pickle.loads(np.asarray(shared, np.uint8).tobytes())


@contextmanager
def together() -> Iterator[None]:
    """An error on one process stops all of them here. What is inside must not wait for others."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        kinds = {InputError: InputError, KeyboardInterrupt: Interrupted, Interrupted: Interrupted}
        kind = next((sent for own, sent in kinds.items() if isinstance(error, own)), RunError)
        from_all(
            kind(f"process {jax.process_index()} stopped: {str(error) or type(error).__name__}")
        )
        raise
    for sent in filter(None, from_all(None)):
        raise sent
