"""The notebook's install cell, on runtimes that CI does not have. CI runs all of it on a CPU."""

import json
import shutil
import subprocess
from importlib import metadata
from types import SimpleNamespace

import pytest
from helpers import ROOT

CELLS = json.loads((ROOT / "notebooks/colab.ipynb").read_text())["cells"]
(INSTALL,) = (
    "".join(cell["source"]) for cell in CELLS if "def versions" in "".join(cell["source"])
)


def install(monkeypatch, installed, raised, has_gpu=False):
    asked = []

    def pip(words, **_):
        asked.extend(words)
        installed.update(raised)
        return SimpleNamespace(returncode=0)

    def distributions():
        return [SimpleNamespace(name=name, version=number) for name, number in installed.items()]

    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setattr(metadata, "distributions", distributions)
    monkeypatch.setattr(shutil, "which", lambda _: has_gpu)
    names = {"SOURCE": "iape.whl", "ENV": "maze", "PLATFORM": "auto"}
    exec(INSTALL, names)
    return asked[-2], names["PLATFORM"]


@pytest.mark.parametrize(
    ("package", "has_gpu", "expected"),
    [
        ("libtpu", False, ("jax[tpu]", "tpu")),
        ("jax_cuda12_plugin", True, ("jax[cuda12]", "gpu")),
        ("jax_cuda12_plugin", False, ("jax[cuda12]", "cpu")),
        ("numpy", True, ("jax", "gpu")),
    ],
)
def test_jax_moves_with_its_accelerator_which_is_then_required(
    monkeypatch, package, has_gpu, expected
):
    assert install(monkeypatch, {"jax": "0.7.2", package: "1"}, {}, has_gpu) == expected


def test_a_library_that_changed_while_loaded_asks_for_a_restart(monkeypatch):
    with pytest.raises(RuntimeError, match=r"^jax changed while loaded"):
        install(monkeypatch, {"jax": "0.7.2", "unused": "1"}, {"jax": "0.11.1", "unused": "2"})
