"""Packs iape for a machine that has JAX and its usual companions, and no network."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from iape.config import cli
from iape.errors import InputError, RunError
from iape.games.engine.images import find_folder
from iape.storage.files import local_path, replacing, writing

# All are pure Python. Such a machine lacks the first six, and may have old ones of the rest.
PACKED = ["tyro", "typeguard", "docstring-parser", "gymnasium", "farama-notifications"]
PACKED += ["tensorboardX", "flax", "optax", "chex", "orbax-checkpoint", "etils", "filelock"]
PACKED += ["typing-extensions", "cloudpickle", "toolz"]
NOT_SOURCE = (".*", "*.egg-info", "build", "dist", "checkpoints", "site-packages")


@dataclass(frozen=True)
class Flags:
    """Writes one zip file. On the other machine, unpack it and put that folder on PYTHONPATH."""

    source: Path = Path()
    """A clone of iape."""
    python: str = "3.12"
    """The other machine's version of Python."""
    out: Path = Path("dist/iape-pack.zip")
    """The file to write."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    source, out = local_path("--source", flags.source), local_path("--out", flags.out)
    if not (source / "src" / "iape").is_dir():
        raise InputError(f"--source {source} is not a clone of iape")
    images = find_folder(None)
    with tempfile.TemporaryDirectory() as name:
        scratch, site = Path(name), Path(name) / "site"
        # From a copy, since an earlier build in the clone would leave its files in the wheel.
        shutil.copytree(source, scratch / "source", ignore=shutil.ignore_patterns(*NOT_SOURCE))
        _pip("wheel", "--wheel-dir", scratch, scratch / "source")
        there = "--python-version", flags.python, "--only-binary=:all:", "--no-compile"
        _pip("install", "--target", site, *there, *scratch.glob("*.whl"), *PACKED)
        # The rest of that package is for other engines, and is larger than all else here.
        package = site / "envpool_assets"
        shutil.copytree(images, package / "procgen" / "assets")
        shutil.copy(images.parents[1] / "__init__.py", package)
        for file in distribution("envpool-assets").files or ():
            if "licenses" in file.parts:
                shutil.copy(str(file.locate()), package)
        archive = shutil.make_archive(str(scratch / "pack"), "zip", site)
        with writing(out):
            out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as packed:
            packed.write(Path(archive).read_bytes())
    print(f"Saved: {out}, {out.stat().st_size / 1e6:.0f} MB")


def _pip(command: str, *words: str | Path) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "pip", command, "--quiet", "--no-deps", *words],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RunError(f"pip {command} failed: {done.stderr.strip()}")


if __name__ == "__main__":
    cli.run(main)
