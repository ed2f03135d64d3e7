"""Checkpoints: named NumPy arrays in Orbax's format, with a digest that is checked on reading.

Whole arrays know nothing of devices, so a checkpoint loads on any number of them.
"""

import errno
import hashlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from iape.errors import InputError, RunError, warn
from iape.storage.files import writing
from iape.storage.migrations import migrated_arrays

DIGEST = "sha256"
STEP = "0|[1-9][0-9]*"  # Any other name among the checkpoints is a user's.
# These are the machine's doing, and say nothing of the checkpoint.
NO_DAMAGE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
NO_DAMAGE |= {errno.EACCES, errno.EPERM, errno.EROFS}
VARIABLES = "progress.learner.variables."


class Checkpoint(NamedTuple):
    step: int
    arrays: dict[str, np.ndarray]

    def variables(self) -> Any:
        own = {
            k.removeprefix(VARIABLES): v for k, v in self.arrays.items() if k.startswith(VARIABLES)
        }
        return unflatten_dict(own, sep=".")

    def played(self) -> np.ndarray | None:
        """Whether training has played each of its levels. Format 1 did not keep that."""
        return self.arrays.get("progress.played")

    def state(self, like: Any) -> Any:
        for name, array in _named(like).items():
            if name not in self.arrays or self.arrays[name].shape != array.shape:
                raise InputError(
                    f"the checkpoint at step {self.step} does not fit this run at {name}"
                )
        return jax.tree.map_with_path(lambda path, _: self.arrays[_name(path)], like)


def save(folder: Path, step: int, state: Any, keep: int, spared: int | None = None) -> None:
    """Older checkpoints go only once the new one has been read back. `spared` stays in any case."""
    arrays, root = _named(state), folder / "checkpoints"
    partial = root / f".{step}.partial"
    try:
        shutil.rmtree(partial, ignore_errors=True)
        with _staged() as stage:
            _write(stage, {**arrays, DIGEST: _digest(arrays)})
            _copy(stage, partial, sync=True)
        with _staged() as stage:
            _restore(partial, stage)
        shutil.rmtree(root / str(step), ignore_errors=True)
        partial.rename(root / str(step))
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        cause = str(error).partition(" [source locations")[0]
        raise RunError(
            f"the checkpoint at step {step} could not be written ({cause}); earlier ones are kept"
        ) from error
    prune(folder, keep, spared)


def prune(folder: Path, keep: int, spared: int | None = None) -> None:
    kept = {*map(str, steps(folder)[:keep]), str(spared)}
    with writing(folder):
        for path in (folder / "checkpoints").iterdir():
            if re.fullmatch(rf"{STEP}|\.({STEP})\.partial", path.name) and path.name not in kept:
                shutil.rmtree(path)


def steps(folder: Path) -> list[int]:
    """Newest first."""
    names = (path.name for path in folder.glob("checkpoints/*"))
    return sorted((int(name) for name in names if re.fullmatch(STEP, name)), reverse=True)


def newest(folder: Path) -> Checkpoint:
    """The newest checkpoint that is whole. Says which ones it passes over."""
    for step in steps(folder):
        with writing(Path(tempfile.gettempdir())), _staged() as stage:
            try:
                return Checkpoint(step, _restore(folder / "checkpoints" / str(step), stage))
            except Exception as error:  # Damage shows as almost any error, depending on the file.
                if isinstance(error, MemoryError) or getattr(error, "errno", None) in NO_DAMAGE:
                    raise
                cause = type(error).__name__
        warn(f"the checkpoint at step {step} is corrupt ({cause}); trying the one before")
    raise InputError(f"{folder} has no checkpoint that can be read")


def _write(stage: Path, arrays: dict[str, np.ndarray]) -> None:
    if jax.process_index() == 0:
        with _checkpointer() as checkpointer:
            checkpointer.save(stage, arrays)
        return
    # Orbax writes NumPy arrays on process 0 alone, which is what a new process takes itself for.
    done = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((stage, arrays)),
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        capture_output=True,
        start_new_session=True,  # Out of reach of Ctrl-C.
    )
    if done.returncode:
        raise OSError(done.stderr.decode().strip().rpartition("\n")[2])


def _restore(path: Path, stage: Path) -> dict[str, np.ndarray]:
    _copy(path, stage)
    if not (stage / "manifest.ocdbt").exists():  # As format 1 left it, under a path with brackets.
        _copy(stage / "ocdbt.process_0", stage)
    with _checkpointer() as checkpointer:
        arrays = dict(checkpointer.restore(stage))
    if not np.array_equal(arrays.pop(DIGEST), _digest(arrays)):
        raise ValueError("its digest does not match")
    return migrated_arrays(arrays)


@contextmanager
def _staged() -> Iterator[Path]:
    """Orbax takes brackets in a path for a pattern, so it never sees the run's own."""
    with tempfile.TemporaryDirectory(prefix="iape-") as name:
        yield Path(name).resolve() / "checkpoint"


def _copy(source: Path, target: Path, sync: bool = False) -> None:
    for path in [path for path in source.rglob("*") if path.is_file()]:
        copied = target / path.relative_to(source)
        copied.parent.mkdir(parents=True, exist_ok=True)
        with copied.open("wb") as file:
            file.write(path.read_bytes())
            if sync:
                file.flush()
                os.fsync(file.fileno())


def set_aside_after(folder: Path, step: int) -> None:
    """Renames the damaged checkpoints that a resumed run passed over, so that they do not count."""
    for later in (saved for saved in steps(folder) if saved > step):
        path = folder / "checkpoints" / str(later)
        shutil.rmtree(path.with_suffix(".damaged"), ignore_errors=True)
        with writing(folder):
            path.rename(path.with_suffix(".damaged"))


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # It is slow to load, and a report needs none of it.

    # One process writes for all, so it must not wait for the others.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _named(state: Any) -> dict[str, np.ndarray]:
    return {_name(path): np.asarray(array) for path, array in jax.tree.leaves_with_path(state)}


def digest_of(tree: Any) -> str:
    return _digest(_named(tree)).tobytes().hex()


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


if __name__ == "__main__":
    _write(*pickle.load(sys.stdin.buffer))
