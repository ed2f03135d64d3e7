"""The manual's links, and its tutorial as a reader would follow it."""

import re
import shlex
import subprocess
import sys

import pytest
from helpers import ROOT, code_in, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_tables_of_results_are_those_of_the_kept_runs():
    printed = run_python(ROOT / "docs/results/tables.py")
    tables = printed.split("\n\n")
    page = (ROOT / "docs/results.md").read_text()
    assert len(tables) == 4
    for table in tables:
        assert table in page


@pytest.mark.full
def test_the_tutorial_runs(tmp_path):
    def run(*words):
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    text = (ROOT / "docs/tutorial.md").read_text().replace("\\\n", "")
    (tmp_path / "gae.py").write_text(code_in("tutorial.md", "def loss"))
    for line in re.findall(r"^    python (.*)", text, re.MULTILINE):
        flags = "--steps 2048 --test-levels 10" + " --workers 1" * (".study" in line)
        run(*shlex.split(line.replace("--steps 4M", flags)))
    run("-c", code_in("tutorial.md", "iape.record"))
    assert (tmp_path / "runs/new.gif").read_bytes().startswith(b"GIF")
    rows = (tmp_path / "runs/compare/report/table.tex").read_text().splitlines()[3:8]
    assert [row.split(" & ")[0] for row in rows] == [
        "Method",
        r"\midrule",
        "base",
        "GAE",
        "curious",
    ]
