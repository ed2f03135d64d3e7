"""The direction of imports."""

import ast
import functools

import pytest
from helpers import ROOT, run_python

from iape.games import GAMES

SOURCE = ROOT / "src" / "iape"
# A module may import its own layer and those that its layer lists. Single files are "maths".
ALLOWED = {
    "maths": set(),
    "parts": {"maths"},
    "networks": {"maths", "parts"},
    "losses": {"maths", "parts", "networks"},
    "bonuses": {"maths", "parts", "networks"},
    "games": {"maths", "parts"},
    "envs": {"maths", "parts", "games"},
    "analysis": {"maths", "envs"},
    "config": {"maths", "parts", "networks", "losses", "bonuses", "envs"},
    "hardware": {"maths", "config"},
    "training": {"maths", "networks", "losses", "bonuses", "envs", "config", "hardware"},
    "storage": {"maths", "parts", "envs", "analysis", "config"},
    "agents": {"maths", "parts", "networks", "losses", "envs", "config", "storage"},
    "reporting": {"maths", "parts", "losses", "envs", "analysis", "config", "storage"},
    "theory": {"maths", "networks", "envs", "analysis", "training", "reporting"},
}
ALLOWED = {name: own | ({"games"} if "envs" in own else set()) for name, own in ALLOWED.items()}
ALLOWED["evaluation"] = {"agents", "analysis", "hardware", *ALLOWED["agents"]}
ALLOWED["procgen"] = {"maths", "parts", "envs", "games"}
ALLOWED["runs"] = set(ALLOWED) - {"theory"}
ALLOWED["studies"] = set(ALLOWED)
FILES = [path for path in SOURCE.rglob("*.py") if path != SOURCE / "__init__.py"]


@functools.cache
def imports(path):
    return list(_imports(path))


def _imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def layer(name):
    return "maths" if (SOURCE / f"{name.removesuffix('.py')}.py").exists() else name


@pytest.mark.parametrize("own", ALLOWED)
def test_a_layer_imports_only_those_below_it(own):
    files = [path for path in FILES if layer(path.relative_to(SOURCE).parts[0]) == own]
    assert files
    for path in files:
        used = {layer(name.split(".")[1]) for name in imports(path) if name.startswith("iape.")}
        assert used <= {own, *ALLOWED[own]}, path


def test_every_folder_is_a_layer():
    assert {layer(path.relative_to(SOURCE).parts[0]) for path in FILES} == set(ALLOWED)


def test_nothing_but_the_table_reaches_into_a_games_folder():
    for game in GAMES:
        outside = [path for path in FILES if SOURCE / "games" / game not in path.parents]
        users = [p for p in outside if any(f"iape.games.{game}." in name for name in imports(p))]
        assert users == [SOURCE / "games/__init__.py"]


def test_the_report_loads_no_trainer():
    script = "import sys, iape.experiments.report; print(*sys.modules)"
    loaded = run_python("-c", script).split()
    assert "iape.reporting.report" in loaded
    assert not [name for name in loaded if name.startswith(("iape.training", "iape.runs", "orbax"))]


def test_an_agent_and_its_evaluation_load_no_trainer():
    loaded = run_python("-c", "import sys, iape; iape.evaluate; print(*sys.modules)").split()
    assert "iape.agents.agent" in loaded
    assert not [name for name in loaded if name.startswith(("iape.training", "iape.runs"))]


def test_the_games_load_no_trainer_and_no_plotting():
    script = "import sys, iape.envs; iape.envs.make('jumper'); print(*sys.modules)"
    heavy = "iape.training", "iape.runs", "orbax", "matplotlib", "flax", "optax"
    assert not [name for name in run_python("-c", script).split() if name.startswith(heavy)]


@pytest.mark.parametrize("name", ["bound", "values", "suites", "evaluate"])
def test_one_name_has_one_job(name):
    folders = SOURCE, ROOT / "experiments"
    assert len({path.resolve() for folder in folders for path in folder.rglob(f"{name}.py")}) == 1
