"""Checkpoints: named NumPy arrays in Orbax's format, with a digest that is checked on reading.

Whole arrays know nothing of devices, so a checkpoint loads on any number of them.
"""

import hashlib
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax.traverse_util import unflatten_dict

from iape.errors import InputError, RunError

KEPT = 2
DIGEST = "sha256"
VARIABLES = "progress.learner.variables."


class Checkpoint(NamedTuple):
    step: int
    arrays: dict[str, np.ndarray]

    def variables(self) -> Any:
        own = {
            k.removeprefix(VARIABLES): v for k, v in self.arrays.items() if k.startswith(VARIABLES)
        }
        return unflatten_dict(own, sep=".")

    def state(self, like: Any) -> Any:
        for name, array in _named(like).items():
            if name not in self.arrays or self.arrays[name].shape != array.shape:
                raise InputError(
                    f"the checkpoint at step {self.step} does not fit this run at {name}"
                )
        return jax.tree.map_with_path(lambda path, _: self.arrays[_name(path)], like)


def save(folder: Path, step: int, state: Any) -> None:
    """Older checkpoints go only once the new one is whole."""
    arrays = _named(state)
    root = folder.resolve() / "checkpoints"
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(root / str(step), {**arrays, DIGEST: _digest(arrays)}, force=True)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        cause = str(error).partition(" [source locations")[0]
        raise RunError(
            f"the checkpoint at step {step} could not be written ({cause}); earlier ones are kept"
        ) from error
    kept = [str(saved) for saved in steps(folder) if saved <= step][:KEPT]
    for path in root.iterdir():
        if path.name[0].isdigit() and path.name not in kept and path.suffix != ".damaged":
            shutil.rmtree(path)


def steps(folder: Path) -> list[int]:
    """Newest first."""
    names = (path.name for path in folder.glob("checkpoints/*"))
    return sorted((int(name) for name in names if name.isdigit()), reverse=True)


def newest(folder: Path) -> Checkpoint:
    """The newest checkpoint that is whole. Says which ones it passes over."""
    for step in steps(folder):
        path = folder.resolve() / "checkpoints" / str(step)
        try:
            with _checkpointer() as checkpointer:
                arrays = dict(checkpointer.restore(path))
            if np.array_equal(arrays.pop(DIGEST), _digest(arrays)):
                return Checkpoint(step, arrays)
            cause = "its digest does not match"
        except Exception as error:  # Damage shows as almost any error, depending on the file hit.
            cause = type(error).__name__
        print(
            f"warning: the checkpoint at step {step} is corrupt ({cause}); trying the one before",
            file=sys.stderr,
        )
    raise InputError(f"{folder} has no checkpoint that can be read")


def set_aside_after(folder: Path, step: int) -> None:
    """Renames the damaged checkpoints that a resumed run passed over, so that they do not count."""
    for later in (saved for saved in steps(folder) if saved > step):
        path = folder / "checkpoints" / str(later)
        shutil.rmtree(path.with_suffix(".damaged"), ignore_errors=True)
        path.rename(path.with_suffix(".damaged"))


def _checkpointer() -> ocp.Checkpointer:
    # One process writes for all, so it must not wait for the others.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _named(state: Any) -> dict[str, np.ndarray]:
    return {_name(path): np.asarray(array) for path, array in jax.tree.leaves_with_path(state)}


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
