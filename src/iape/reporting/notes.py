"""The notes under a table: what its columns mean, and what its numbers rest on."""

import re
from collections import defaultdict

from iape.analysis.statistics import MIN_GAMES_FOR_IQM, MIN_SEEDS, MIN_SEEDS_FOR_IQM
from iape.config.fields import VALIDATION_START
from iape.parts.typed import flag
from iape.reporting.groups import Group
from iape.reporting.over_games import OverGames
from iape.reporting.overview import Published
from iape.reporting.sweeps import Sweep
from iape.reporting.tables import Table, markdown_text

DEFINITIONS = {
    "new_looks_gap": "The gap from new looks is what the training levels lose in the test levels' "
    "looks. That from new layouts is what is lost on the test levels in the training levels' "
    "looks. The two need not add up to the gap.",
    "new_layout_return": "A new layout is a test level whose tiles and objects match those of no "
    "listed training level. `infinite` may have met it all the same.",
    "train_time_to_reward": "Time to reward is the steps until a level is completed, against the "
    "reference of the same seed, on the levels that both complete. Positive is slower.",
    "train_kl": "KL is from the time-averaged policy of `infinite` of the same seed, in nats. Its "
    "spread is the interquartile range over levels.",
}


def table_notes(
    table: Table, groups: list[Group], baseline: str, blind_return: float | None
) -> list[str]:
    notes = _about_blind_play(blind_return)
    notes += [text for name, text in DEFINITIONS.items() if name in table.columns]
    if presets := sorted({group.traits["preset"] for group in groups}):
        notes.append(
            f"What a label does not give is from the method, and from `{'` or `'.join(presets)}`. "
            "runs.csv has every setting."
        )
    if few := [markdown_text(g.label) for g in groups if len(g.records) < MIN_SEEDS]:
        notes.append(f"Too few seeds for an interval, which needs {MIN_SEEDS}: {', '.join(few)}.")
    return [*notes, *_about_references(table, baseline), *map(markdown_text, _caveats(groups))]


def choice_notes(sweeps: list[Sweep], blind_return: float | None) -> list[str]:
    notes = [
        "Each row has its method's highest validation return, which is therefore too hopeful. "
        "The test return played no part in the choice. Every row that was tried is further down, "
        "with its notes.",
        *_about_blind_play(blind_return),
    ]
    for sweep in sweeps:
        if sweep.names and (best := sweep.best):
            flags = ", ".join(map(flag, sweep.names))
            note = f"{best.label} is the best of {len(sweep.groups)}, which differ in {flags}."
            if len({frozenset(group.records) for group in sweep.groups}) > 1:
                note += " They do not all have the same seeds."
            notes.append(markdown_text(note))
    return notes


def over_games_notes(found: OverGames, baseline: str, others: list[Published]) -> list[str]:
    notes = [
        "A row is one request that finished on every game, normalised by Procgen's ranges. A value "
        "that differs between the games is given for each.",
        f"The mean's 95% interval is Welch's, and needs {MIN_SEEDS} seeds. The interquartile "
        f"mean's also needs {MIN_GAMES_FOR_IQM} games, or else {MIN_SEEDS_FOR_IQM} seeds. They "
        "cover the choice of seeds, and not of games.",
        "The chance is that a random seed has a higher test return than a random seed of the "
        "reference, on a random game. A tie counts as half."
        if found.reference
        else f"No row is compared with `{baseline}`, since no plain form of it is on every game.",
    ]
    notes += [
        f"{other.label}, has a normalised mean of {other.figures['mean']:.3f} on these games. "
        "It is from the logs in openai/train-procgen."
        for other in others
    ]
    groups = (group for row in found.rows for group in row.agent)
    if others and any(group.traits["observation"] != "pixels" for group in groups):
        notes.append("Tiles make a game easier than pixels do, so that is a mark and not a rival.")
    return notes + [
        markdown_text(
            f"Left out, since not every game has its like: {label} on {', '.join(games)}."
        )
        for label, games in found.left_out.items()
    ]


def _about_blind_play(blind_return: float | None) -> list[str]:
    if blind_return is None:
        return []
    return [
        f"The best known blind policy gets {blind_return:.2f} on the test levels: "
        "judge each test return by that."
    ]


def _about_references(table: Table, baseline: str) -> list[str]:
    notes = [
        markdown_text(f"{subject} is {label}.")
        if label
        else f"{measure} is left out, because no run of `{method}` in its plain form is here "
        "to compare with."
        for subject, label, measure, method in (
            ("The reference", table.baseline, "Time to reward", baseline),
            ("KL's reference", table.infinite, "KL", "infinite"),
        )
    ]
    if "test_success" not in table.columns:
        notes.append(
            "Success and time to reward are left out: this environment defines no success."
        )
    return notes


def _caveats(groups: list[Group]) -> list[str]:
    notes = []
    if groups[0].first.settings.test_start == VALIDATION_START:
        notes.append(
            "These test levels are those meant for validation, so choices may rest on them."
        )
    for group in groups:
        # Notes that differ only in their numbers are one, with the first seed's numbers.
        seeds: dict[str, dict[int, str]] = defaultdict(dict)
        for seed, record in group.records.items():
            for note in record.notes:
                seeds[re.sub(r"\d[\d,.]*", "N", note)][seed] = note
        for own in seeds.values():
            note = next(iter(own.values()))
            alike = [str(seed) for seed, text in own.items() if text == note]
            unlike = [str(seed) for seed, text in own.items() if text != note]
            rest = f" With other numbers, the same holds for seed {', '.join(unlike)}." * bool(
                unlike
            )
            notes.append(f"{group.label}, seed {', '.join(alike)}: {note}.{rest}")
        if group.traits["unbounded"] and not any("unbounded" in note for note in seeds):
            notes.append(
                f"{group.label} is unbounded, so it may never have played its train levels."
            )
    return notes
