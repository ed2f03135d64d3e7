"""Reads a Gymnasium observation as one array."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from iape.errors import InputError
from iape.observations import ObservationSpec, with_picture

DISCRETE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Piece(NamedTuple):
    path: tuple[Any, ...]  # The keys that lead to it in a Dict or a Tuple.
    space: spaces.Space
    spec: ObservationSpec

    def words(self) -> str:
        spec, name = self.spec, _name(self.path)
        if spec.picture is None:
            how = "one-hot" if isinstance(self.space, DISCRETE[:2]) else "flat"
            return f"{name} {how}, as {spec.size} numbers"
        height, width, channels = spec.picture
        order = " (channels or frames first)" if spec.planes > 1 else ""
        return f"{name} as a {height} x {width} picture with {channels} channel(s){order}"


class Reader:
    """A Box stays as it is. Several pieces become one vector, with the largest picture first."""

    def __init__(self, label: str, space: spaces.Space) -> None:
        leaves = _leaves(space, ())
        texts = [path for path, leaf in leaves if _is_text(leaf)]
        pieces = [_piece(label, path, leaf) for path, leaf in leaves if path not in texts]
        if not pieces:
            raise InputError(f"{label} has the observations {space}, which hold no numbers")
        pieces.sort(key=lambda piece: -piece.spec.size if piece.spec.picture else 0)
        pieces[1:] = [
            p._replace(spec=ObservationSpec(p.spec.shape, p.spec.dtype)) for p in pieces[1:]
        ]
        self._pieces, self.spec = pieces, pieces[0].spec
        if len(pieces) > 1:
            kinds = {p.spec.dtype for p in pieces if not isinstance(p.space, DISCRETE)}
            dtype = "uint8" if kinds == {"uint8"} else "float32"
            size = sum(piece.spec.size for piece in pieces)
            self.spec = ObservationSpec((size,), dtype, self.spec.picture, self.spec.planes)
        left_out = (f"{_name(path)} is text, and is left out" for path in texts)
        self.words = "; ".join([*(piece.words() for piece in pieces), *left_out])

    def __call__(self, observation: Any) -> np.ndarray:
        parts = [self._read(piece, observation) for piece in self._pieces]
        return parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])

    def _read(self, piece: Piece, observation: Any) -> np.ndarray:
        value = functools.reduce(operator.getitem, piece.path, observation)
        if isinstance(piece.space, DISCRETE):
            value = spaces.flatten(piece.space, value)
        # The network divides uint8 by 255, so a piece that changes its type keeps its scale.
        if piece.spec.dtype != self.spec.dtype:
            value = np.multiply(value, 255.0 if self.spec.dtype == "uint8" else 1 / 255)
        return np.array(value, self.spec.dtype)


def _leaves(space: spaces.Space, path: tuple[Any, ...]) -> list[tuple[tuple[Any, ...], Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [leaf for key, part in inner for leaf in _leaves(part, (*path, key))]


def _is_text(space: spaces.Space) -> bool:
    return space.dtype is not None and space.dtype.kind in "US"


def _piece(label: str, path: tuple[Any, ...], space: spaces.Space) -> Piece:
    if isinstance(space, DISCRETE):
        return Piece(path, space, ObservationSpec((spaces.flatdim(space),), "float32"))
    if not isinstance(space, spaces.Box):
        raise InputError(f"{label} has {_name(path)} in {space}, which has no fixed size")
    dtype = "uint8" if space.dtype == np.uint8 else "float32"
    return Piece(path, space, with_picture(ObservationSpec(space.shape, dtype)))


def _name(path: tuple[Any, ...]) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)
