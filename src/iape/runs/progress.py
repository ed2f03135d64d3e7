"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

SHOWN = {"return": "episode_return", "validation": "validation_return", "test": "test_return"}


class Bar:
    def __init__(self, step: int, total: int, visible: bool) -> None:
        self._bar = tqdm(
            total=total, initial=step, unit="step", unit_scale=True, disable=not visible
        )
        self._figures: dict[str, str] = {}

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        self._bar.set_description(what)
        yield
        self._bar.set_description("Training")

    def show(self, row: dict[str, Any]) -> None:
        self._figures |= {label: f"{row[name]:.2f}" for label, name in SHOWN.items() if name in row}
        self._bar.set_postfix(self._figures, refresh=False)
        self._bar.update(row["step"] - self._bar.n)

    def close(self) -> None:
        self._bar.close()
