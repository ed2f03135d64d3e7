"""A game's state as bytes: a mark, a SHA-256, a line of JSON, and its arrays end to end."""

import hashlib
import json
from typing import Any

import jax
import numpy as np

from iape.errors import InputError
from iape.procgen.engine import Saved, blank_slot
from iape.procgen.options import GameOptions, Options, make_game

MARK, DIGEST_BYTES = b"iape procgen state 1\n", 32


def to_bytes(saved: Saved, images: Any) -> bytes:
    _, words, place, *_ = saved.generator.get_state()
    header = {"options": saved.options, "words": np.asarray(words).tolist(), "place": place}
    header["version"] = make_game(saved.options.game, images).version
    arrays = (np.asarray(leaf) for leaf in jax.tree.leaves(saved.slot))
    body = json.dumps(header).encode() + b"\n" + b"".join(map(np.ndarray.tobytes, arrays))
    return MARK + hashlib.sha256(body).digest() + body


def from_bytes(data: bytes, name: str, images: Any) -> Saved:
    """`name` is that of the game that it must be of."""
    if not isinstance(data, bytes | bytearray) or not data.startswith(MARK):
        raise InputError(
            "this is not a state from iape.procgen's get_state; Procgen's own cannot be read"
        )
    body = bytes(data[len(MARK) + DIGEST_BYTES :])
    if not data[len(MARK) :].startswith(hashlib.sha256(body).digest()):
        raise InputError("this state is damaged: its checksum does not match")
    line, _, rest = body.partition(b"\n")
    header = json.loads(line)
    options = Options(GameOptions(*header["options"][0]), *header["options"][1:])
    if options.game.name != name:
        raise InputError(f"this state is of {options.game.name}, and its game here is {name}")
    shapes, structure = jax.tree.flatten(blank_slot(options.game, images))
    ends = np.cumsum([like.size * like.dtype.itemsize for like in shapes])
    if ends[-1] != len(rest) or header["version"] != make_game(options.game, images).version:
        raise InputError(f"this state is of another version of {name}")
    parts = zip(np.split(np.frombuffer(rest, np.uint8), ends[:-1]), shapes, strict=True)
    slot = jax.tree.unflatten(
        structure, [p.view(like.dtype).reshape(like.shape) for p, like in parts]
    )
    generator = np.random.RandomState()
    generator.set_state(("MT19937", header["words"], header["place"], 0, 0.0))
    return Saved(options, generator, slot)
