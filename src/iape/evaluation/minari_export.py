"""Turns a folder of shards into a Minari dataset."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from iape.errors import InputError
from iape.evaluation.datasets import DESCRIPTION, read_shards
from iape.evaluation.episodes import LAST, Rows
from iape.games import GAMES
from iape.storage.files import read_json, writing

MARK = "iape_dataset"  # In Minari's metadata, the description of the shards that it came from.


def check_minari(name: str, about: dict[str, Any] | None = None) -> Any:
    """Minari's module, if a dataset of that name can be written. One of other episodes stays."""
    try:
        import h5py  # noqa: F401
        import minari
    except ImportError as error:
        raise InputError("--minari needs Minari: `pip install 'minari[create,hdf5]'`") from error
    try:
        minari.dataset.minari_dataset.parse_dataset_id(name)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--minari {name} must be a name such as procgen/maze/expert-v0"
        ) from error
    there = minari.list_local_datasets().get(name)
    if there is not None and about is not None and there.get(MARK, {}) | about != there.get(MARK):
        raise InputError(f"Minari has another dataset called {name}: choose another name")
    return minari


def write_minari(folder: Path, name: str) -> None:
    """It adds the episodes that the dataset lacks. An episode's `seed` is its level."""
    about = read_json(folder / DESCRIPTION)
    minari = check_minari(name, about)
    dataset = minari.load_dataset(name) if name in minari.list_local_datasets() else None
    skipped = dataset.total_episodes if dataset else 0
    with warnings.catch_warnings(), writing(Path(name)):
        warnings.filterwarnings("ignore", category=UserWarning, module="minari")  # No author.
        for shard in read_shards(folder):
            episodes = list(_episodes(minari, shard))
            if dataset is None:
                dataset = _create(minari, name, about, episodes[0].observations[0])
            dataset.update_dataset_from_buffer(episodes[skipped:])
            skipped = max(0, skipped - len(episodes))


def _create(minari: Any, name: str, about: dict[str, Any], seen: Any) -> Any:
    low, high = (0, 255) if seen.dtype == np.uint8 else (-np.inf, np.inf)
    spec = None
    if about["env"] in GAMES and seen.ndim == 3:
        options = {k: v for k, v in about["env_options"].items() if k != "window"}
        options |= {name: about[name] for name in ("mode", "paint_vel_info")}
        spec = gymnasium.make(
            f"iape/{GAMES[about['env']].__name__}-v0", observation="pixels", **options
        )
    dataset = minari.create_dataset_from_buffers(
        name,
        [],
        env=spec,
        observation_space=gymnasium.spaces.Box(low, high, seen.shape, seen.dtype),
        action_space=gymnasium.spaces.Discrete(about["num_actions"]),
        algorithm_name=about["agent"],
        jpeg_encoding=False,  # It would change the frames.
    )
    dataset.storage.update_metadata({MARK: about})
    return dataset


def _episodes(minari: Any, shard: Rows) -> Iterator[Any]:
    seen, ends = (
        "pixels" if "pixels" in shard else "observations",
        np.flatnonzero(shard["done"]) + 1,
    )
    for start, end, last in zip([0, *ends], ends, shard[LAST + seen], strict=False):
        steps, level = slice(start, end), int(shard["levels"][start])
        yield minari.data_collector.EpisodeBuffer(
            seed=level,
            options={"level": level},
            observations=np.concatenate([shard[seen][steps], last[None]]),
            actions=shard["actions"][steps].astype(np.int64),
            rewards=shard["rewards"][steps],
            terminations=(shard["done"] & ~shard["truncated"])[steps],
            truncations=shard["truncated"][steps],
        )
