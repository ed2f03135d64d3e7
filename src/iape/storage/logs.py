"""metrics.jsonl and TensorBoard events."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from iape.storage.files import write_text, writing

METRICS = "metrics.jsonl"
PER_EPISODE = ("episode_return", "episode_length")


def make_row(
    step: int, sums: dict[str, Any], iterations: int, steps_per_second: float
) -> dict[str, Any]:
    """Means since the last row. Those over episodes are left out if none ended."""
    sums = dict(sums)
    episodes = int(sums.pop("episodes"))
    row: dict[str, Any] = {"step": step, "steps_per_second": steps_per_second, "episodes": episodes}
    for name, total in sums.items():
        if name not in PER_EPISODE:
            row[name] = (total / iterations).tolist()
        elif episodes:
            row[name] = float(total) / episodes
    return row


def read_rows(folder: Path) -> list[dict[str, Any]]:
    """The rows of metrics.jsonl, without a line that a kill tore."""
    path = folder / METRICS
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):
            rows.append(json.loads(line))
    return [row for row in rows if isinstance(row, dict) and "step" in row]


def has_damaged_rows(folder: Path) -> bool:
    """A torn last line is no damage."""
    return (folder / METRICS).read_bytes().count(b"\n") > len(read_rows(folder))


def drop_rows_after(folder: Path, step: int) -> None:
    kept = [json.dumps(row) + "\n" for row in read_rows(folder) if row["step"] <= step]
    write_text(folder / METRICS, "".join(kept))


class Log:
    """Opening it drops the rows after `step`, which the run is about to make again."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / METRICS
        drop_rows_after(folder, step)
        # Not SummaryWriter: its thread would swallow a full disk and then block the run.
        with writing(folder):
            (folder / "tensorboard").mkdir(exist_ok=True)
            self._events = EventsWriter(
                str(folder.resolve() / "tensorboard" / "events"), f".{time.time_ns()}"
            )
            self._event(step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, row: dict[str, Any]) -> None:
        scalars = {name: value for name, value in row.items() if name not in ("step", "head_share")}
        scalars |= {f"head_share/{head}": share for head, share in enumerate(row["head_share"])}
        with writing(self._path):
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row, allow_nan=False) + "\n")
                file.flush()
                os.fsync(file.fileno())
            for name, value in scalars.items():
                self._event(row["step"], summary=scalar(name, value))
            self._events.flush()

    def close(self) -> None:
        with writing(self._path.parent):
            self._events.close()

    def _event(self, step: int, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time.time(), step=step, **content))
