"""A user's own names for the rows of a report, each typed as LABEL=NAME."""

import dataclasses
from collections.abc import Sequence

from iape.errors import InputError
from iape.reporting.groups import Conditions, Group


def check_form(renames: Sequence[str]) -> None:
    for word in renames:
        if not all(part.strip() for part in word.rpartition("=")):
            raise InputError(f"--rename {word!r} must be LABEL=NAME, as in 'iape=IAPE'")


def renamed(conditions: Conditions, renames: Sequence[str]) -> Conditions:
    check_form(renames)
    labels = {g.label: g for groups in conditions.values() for g in groups}
    names = dict(_split(word, labels) for word in renames)

    def rename(group: Group) -> Group:
        if group.label not in names:
            return group
        return dataclasses.replace(group, name=names[group.label], variant=())

    found = {condition: [*map(rename, groups)] for condition, groups in conditions.items()}
    for groups in found.values():
        shown = [group.label for group in groups]
        if twice := [label for label in shown if shown.count(label) > 1]:
            raise InputError(f"--rename would give two rows of one table the name {twice[0]!r}")
    return found


def _split(word: str, rows: dict[str, Group]) -> tuple[str, str]:
    """Labels and names may both hold an equals sign. What all rows share may be left out."""
    labels = {label: label for label in rows}
    for label, group in rows.items():
        labels.setdefault(group.short_label if len(rows) > 1 else group.method, label)
    for place in (place for place, character in enumerate(word) if character == "="):
        if word[:place].strip() in labels:
            return labels[word[:place].strip()], word[place + 1 :].strip()
    raise InputError(f"--rename {word!r} names no row; the rows are: {'; '.join(rows)}")
