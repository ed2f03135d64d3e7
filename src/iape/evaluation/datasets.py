"""Writes episodes as shards, in their order, in memory that does not grow with their number."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from iape.environment import Levels
from iape.errors import InputError
from iape.evaluation.episodes import LAST, WHOLE_ENSEMBLE, Jobs, Rows
from iape.evaluation.recording import Play, in_order
from iape.storage.files import read_json, replacing, write_json
from iape.storage.locks import locked

DESCRIPTION, SHARDS = "dataset.json", "shard-*.npz"
FORMAT_VERSION = 1
SHARD_STEPS = 10_000  # A shard ends with the episode that passes this.
EPISODES_A_CALL = 4096


class Progress(NamedTuple):
    shards: int = 0
    episodes: int = 0
    steps: int = 0

    def after(self, done: np.ndarray) -> "Progress":
        return Progress(self.shards + 1, self.episodes + int(done.sum()), self.steps + len(done))


class _Enough(Exception):
    pass


def write_dataset(
    folder: Path, about: dict[str, Any], play: Play, keeps: Any, levels: Levels, steps: int
) -> Progress:
    """Episode n is on the n-th of the levels, counting round and round, until there are `steps`.

    `about` is all that decides the episodes. A folder is added to only if it has the same.
    """
    about = json.loads(json.dumps({"format_version": FORMAT_VERSION, **about}))
    if not (folder / DESCRIPTION).exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"--out {folder} is not empty and holds no dataset: choose another folder")
    with locked(folder):
        saved = read_json(folder / DESCRIPTION) if (folder / DESCRIPTION).exists() else about
        if unlike := [name for name in about if saved.get(name) != about[name]]:
            raise InputError(
                f"--out {folder} holds a dataset with another {' and '.join(unlike)}: "
                "choose another folder"
            )
        write_json(folder / DESCRIPTION, about)
        progress = Progress()
        for shard in read_shards(folder, ("done",)):
            progress = progress.after(shard["done"])
        with _Writer(folder, progress, steps) as writer, suppress(_Enough):
            while writer.taken < steps:
                first = writer.next_episode
                repeats, places = np.divmod(first + np.arange(EPISODES_A_CALL), levels.size)
                columns = levels.start + places, repeats, np.full_like(places, WHOLE_ENSEMBLE)
                jobs = Jobs(*(column.astype(np.int32) for column in columns))
                play(jobs, keeps, lambda rows, first=first: writer.add(rows, first))
        return writer.progress


def read_shards(folder: Path, names: tuple[str, ...] | None = None) -> Iterator[Rows]:
    for number, path in enumerate(sorted(folder.glob(SHARDS))):
        if path != _shard(folder, number):
            raise InputError(
                f"{_shard(folder, number)} is missing: remove the later shards, or put it back"
            )
        try:
            with np.load(path) as file:
                arrays = {name: file[name] for name in names or file}
        except Exception as error:  # Damage shows as almost any error.
            raise InputError(
                f"{path} cannot be read ({error}): remove it and the later shards"
            ) from error
        yield arrays


def _shard(folder: Path, number: int) -> Path:
    return folder / SHARDS.replace("*", f"{number:06}")


class _Writer:
    """Episodes end in any order. One shard is compressed while the next is played."""

    def __init__(self, folder: Path, progress: Progress, steps: int) -> None:
        self._folder, self.progress, self._steps = folder, progress, steps
        self.next_episode, self.taken = progress.episodes, progress.steps
        self._open: dict[int, list[Rows]] = defaultdict(list)
        self._ended: set[int] = set()
        self._ready: list[Rows] = []
        self._thread, self._writing = ThreadPoolExecutor(1), list[Future[None]]()
        self._bar = tqdm(total=steps, initial=min(steps, self.taken), unit="step", unit_scale=True)

    def __enter__(self) -> "_Writer":
        return self

    def __exit__(self, *_: Any) -> None:
        with self._bar, self._thread:
            self._wait()

    def add(self, rows: Rows, first_episode: int) -> None:
        episodes = first_episode + rows.pop("jobs")
        is_last = all(name.startswith(LAST) for name in rows)
        for episode in np.unique(episodes).tolist():
            self._open[episode].append({k: v[episodes == episode] for k, v in rows.items()})
            self._ended |= {episode} if is_last else set()
        while self.next_episode in self._ended:
            self._ended.remove(self.next_episode)
            pieces, self.next_episode = self._open.pop(self.next_episode), self.next_episode + 1
            self._ready += pieces
            self.taken += sum(len(piece["done"]) for piece in pieces[:-1])
            self._bar.update(min(self.taken, self._steps) - self._bar.n)
            if self.taken >= min(self._steps, self.progress.steps + SHARD_STEPS):
                self._flush()
            if self.taken >= self._steps:
                raise _Enough

    def _flush(self) -> None:
        self._wait()
        arrays, self._ready = in_order(self._ready), []
        path = _shard(self._folder, self.progress.shards)
        self._writing = [self._thread.submit(_save, path, arrays)]
        self.progress = self.progress.after(arrays["done"])

    def _wait(self) -> None:
        while self._writing:
            self._writing.pop().result()


def _save(path: Path, arrays: Rows) -> None:
    """As `np.savez_compressed`, whose own level of compression is several times slower."""
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)
