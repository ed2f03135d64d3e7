"""Checks the paper's lemmas in numbers, or trains the real learner on the bandit."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iape.analysis.statistics import over_seeds
from iape.config import cli
from iape.config.fields import read_value
from iape.envs.tabular import POMDP, Instances, bandit
from iape.errors import InputError, RunError
from iape.hardware import machine
from iape.parts.typed import flag, read_count, read_number
from iape.reporting import tables
from iape.reporting.figures import save
from iape.storage.files import local_path, read_json, write_csv
from iape.studies.bandit import run_bandit_study
from iape.theory import checks, figures, unroll

PICTURED_CANDIDATES = 16


@dataclass(frozen=True)
class Flags:
    """Prints each claim with its predicted and measured value. It exits with 1 if one fails."""

    out: Path = Path("runs/theory")
    """Where the figures and the table go."""
    pomdp: Path | None = None
    """A JSON file with a POMDP of your own, checked beside the bandit. See docs/theory.md."""
    p_best: cli.Number = "0.6"
    """How often the bandit's best arm pays."""
    p_other: cli.Number = "0.4"
    """How often its other arms pay."""
    gamma: cli.Number = "0.9"
    """The discount."""
    learner: bool = False
    """In place of the claims, train base, iape and infinite on the bandit."""
    train_levels: tuple[cli.Number, ...] = ("1", "4", "16", "64")
    """For --learner: the sizes of the training set."""
    seeds: cli.Number = "5"
    """For --learner: how many seeds. Each has its own training set."""
    steps: cli.Number = "500k"
    """For --learner: environment steps a run."""


def main(arguments: Sequence[str] | None = None) -> int:
    flags = cli.parse(Flags, arguments)
    pays = [float(read_number(flag(name), getattr(flags, name))) for name in ("p_best", "p_other")]
    gamma, out = read_value("gamma", flags.gamma), local_path("--out", flags.out)
    pictured = bandit(2, 3, *pays)
    if flags.learner and flags.pomdp is not None:
        raise InputError("--learner trains on the bandit, so it does not take --pomdp")
    other = checks.ROOMS if flags.pomdp is None else read_pomdp(flags.pomdp.expanduser())
    sizes = sorted({read_count("--train-levels", size) for size in flags.train_levels})
    seeds, steps = read_count("--seeds", flags.seeds), read_count("--steps", flags.steps)
    if not sizes:
        raise InputError("--train-levels needs at least one value")
    machine.use_compile_cache()
    try:
        out.mkdir(parents=True, exist_ok=True)
        if flags.learner:
            given = {"bandit_p_best": pays[0], "bandit_p_other": pays[1], "gamma": gamma}
            show_learner(run_bandit_study(sizes, seeds, steps=steps, **given), out)
            return 0
        name = "Two rooms" if flags.pomdp is None else "Your POMDP"
        findings = checks.check_all(other, name, pays[0], pays[1], gamma)
        trees = unroll(Instances(pictured), range(PICTURED_CANDIDATES))
        save(figures.model_and_instance(trees, gamma), out / "figure4")
        return show_claims(findings, out)
    except OSError as error:
        raise RunError(f"--out {out} cannot be written to ({error})") from error


def read_pomdp(path: Path) -> POMDP:
    given, names = read_json(path), [field.name for field in dataclasses.fields(POMDP)]
    if set(given) != set(names):
        raise InputError(f"--pomdp {path} must have the keys {names}, not {list(given)}")
    return POMDP(**given)


def show_claims(findings: checks.Findings, out: Path) -> int:
    rows = []
    print(f"{'Claim':<78}{'Predicted':>12}{'Measured':>21}")
    for subject, claims in findings.claims.items():
        print(subject)
        for claim in claims:
            print(
                f"  {claim.name:<13}{claim.statement:<63}{claim.relation:>2} "
                f"{claim.predicted:z9.4f}  {claim.measured:z10.4f} ± {claim.error:.4f}  "
                + ("holds" if claim.holds else "FAILS")
            )
            rows.append({"subject": subject, **claim._asdict()})
    write_csv(out / "claims.csv", rows)
    save(figures.many_arms(findings.many_arms), out / "many-arms")
    save(figures.bounds(findings.bounds), out / "bound")
    failed = sum(not row["holds"] for row in rows)
    print(f"{len(rows) - failed} of {len(rows)} claims hold. Figures: {out}")
    return 1 if failed else 0


def show_learner(rows: list[dict[str, Any]], out: Path) -> None:
    write_csv(out / "learner.csv", rows)
    save(figures.learner(rows), out / "learner")
    summary = {}
    for size, agent in dict.fromkeys((row["levels"], row["agent"]) for row in rows):
        own = [row for row in rows if (row["levels"], row["agent"]) == (size, agent)]
        summary[f"{size}: {agent}"] = {
            f"{split}_return": over_seeds(row[split] for row in own) for split in ("train", "test")
        }
    print(tables.markdown(tables.Table("", summary, "Instances: agent")))
    print(f"Figure: {out / 'learner.png'}")


if __name__ == "__main__":
    cli.run(main)
