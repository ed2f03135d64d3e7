"""metrics.jsonl, TensorBoard events and the progress bar."""

import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar
from tqdm.auto import tqdm

from iape.runs.files import write_text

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
        try:
            rows.append(json.loads(line))
        except ValueError:
            continue
    return rows


class Log:
    """Opening it drops the rows after `step`, which the run is about to make again."""

    def __init__(self, folder: Path, step: int, total: int, *, progress: bool) -> None:
        kept = [json.dumps(row) + "\n" for row in read_rows(folder) if row["step"] <= step]
        self._path = folder / METRICS
        write_text(self._path, "".join(kept))
        # Not SummaryWriter: its thread would swallow a full disk and then block the run.
        (folder / "tensorboard").mkdir(exist_ok=True)
        self._events = EventsWriter(
            str(folder.resolve() / "tensorboard" / "events"), f".{time.time_ns()}"
        )
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))
        self._bar = tqdm(
            total=total, initial=step, unit="step", unit_scale=True, disable=not progress
        )
        self._shown: dict[str, str] = {}

    def write(self, row: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
            file.flush()
            os.fsync(file.fileno())
        scalars = {name: value for name, value in row.items() if name not in ("step", "head_share")}
        scalars.update(
            {f"head_share/{head}": share for head, share in enumerate(row["head_share"])}
        )
        for name, value in scalars.items():
            self._event(row["step"], summary=scalar(name, value))
        self._events.flush()
        for label, name in (("return", "episode_return"), ("test", "test_return")):
            if name in row:
                self._shown[label] = f"{row[name]:.2f}"
        self._bar.set_postfix(self._shown, refresh=False)
        self._bar.update(row["step"] - self._bar.n)

    def close(self) -> None:
        self._bar.close()
        self._events.close()

    def _event(self, step: int, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time.time(), step=step, **content))
