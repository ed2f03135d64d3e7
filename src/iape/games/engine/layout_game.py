"""A game whose levels can be held: read, changed, written as text, and played."""

import functools
import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import check_level
from iape.errors import InputError
from iape.games.engine.game import Game
from iape.games.engine.sheet import Sheet, read_sheets
from iape.jax_settings import usual_jax

MAX_LAYOUTS, MAX_FILE_BYTES = 100_000, 10**9


class Fault(NamedTuple):
    """Something that would keep a layout from being played."""

    cause: str
    holds: Any
    place: Any  # Its x and y.


class LayoutGame(Game):
    """A layout is a named tuple of arrays. Its `look` is the level that it looks like."""

    @abstractmethod
    def read_layout(self, state: Any, look: Array) -> Any:
        """Of a start state."""

    @abstractmethod
    def laid_out(self, layout: Any, state: Any, is_sound: Array) -> Any:
        """The start state, given that of the layout's look. An unsound one is marked as wrong."""

    @abstractmethod
    def faults(self, layout: Any, xp: Any) -> Sequence[Fault]:
        """`xp` is NumPy or JAX's."""

    @abstractmethod
    def write_layout(self, layout: Any) -> str: ...

    @abstractmethod
    def parse_layout(self, sheet: Sheet) -> Any:
        """It also refuses what only a search can show, such as a goal that is walled in."""

    @usual_jax()
    def layout_of(self, level: Any) -> Any:
        """The layout of a level. It works under jit."""
        check_level(level)
        level = jnp.asarray(level, jnp.int32)
        look = self.look_of(level)
        if self._layouts is None:
            return self.read_layout(self.start(level), look)
        return self._listed(level)._replace(look=self._listed(look).look)

    @usual_jax()
    def reset_to(self, layout: Any) -> Any:
        """The start state of a layout. Under jit, one that cannot be played pays NaN."""
        layout = self._checked(layout)
        is_sound = ~jnp.array([fault.holds for fault in self.faults(layout, jnp)]).any()
        return self.laid_out(layout, self.start(layout.look), is_sound)

    def to_text(self, layout: Any) -> str:
        """Several such texts, one after another, make a file of layouts."""
        return self.write_layout(jax.device_get(self._checked(layout)))

    def from_text(self, text: str) -> Any:
        sheets = read_sheets(text)
        if len(sheets) != 1:
            raise InputError(f"this text must hold one layout, and holds {len(sheets)}")
        return jax.tree.map(jnp.asarray, self._parsed(sheets[0]))

    def marked(self, level: Any, is_sound: Array) -> Any:
        """An unsound level counts as one that took too many outputs."""
        return level._replace(outputs=jnp.where(is_sound, level.outputs, self.mode.outputs + 1))

    def fingerprints(self, levels: np.ndarray) -> list[bytes] | None:
        if self._layouts is None:
            return super().fingerprints(levels)
        fields = self._layouts._replace(look=None)
        rows = (jax.tree.leaves(jax.tree.map(lambda a, n=n: a[n % len(a)], fields)) for n in levels)
        return [
            hashlib.sha256(b"".join(map(np.ndarray.tobytes, map(np.asarray, r)))).digest()
            for r in rows
        ]

    def _use(self, options: Mapping[str, Any]) -> None:
        self._layouts: Any = None
        if not options["layouts"]:
            return
        path = Path(options["layouts"]).expanduser()
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            sheets = read_sheets(path.read_text("utf-8-sig"))
            if not 0 < len(sheets) <= MAX_LAYOUTS:
                raise InputError(f"it must hold from 1 to {MAX_LAYOUTS:,} layouts")
            self._layouts = jax.tree.map(lambda *own: np.stack(own), *map(self._parsed, sheets))
        except (OSError, ValueError) as error:
            cause = "it is not text in UTF-8" if isinstance(error, UnicodeError) else error
            raise InputError(f"--env.layouts {path}: {cause}") from error
        # So runs on other layouts are never mixed, whatever the file is called.
        digest = hashlib.sha256(b"".join(array.tobytes() for array in self._layouts))
        self.version = f"{self.version} with {len(sheets)} layouts {digest.hexdigest()[:12]}"

    def _begin(self, level: Array) -> Any:
        return self.start(level) if self._layouts is None else self.reset_to(self._listed(level))

    def _listed(self, level: Array) -> Any:
        return jax.tree.map(lambda rows: jnp.asarray(rows)[level % len(rows)], self._layouts)

    def _parsed(self, sheet: Sheet) -> Any:
        layout = self.parse_layout(sheet)
        layout = jax.tree.map(lambda like, own: np.asarray(own, like.dtype), self._shapes, layout)
        for fault in self.faults(layout, np):
            if fault.holds:
                raise sheet.error(fault.cause, fault.place)
        return layout

    def _checked(self, layout: Any) -> Any:
        """With each field as an array of its own type."""
        shapes = self._shapes
        if type(layout) is not type(shapes):
            raise InputError(f"a layout of {self.name} is needed, as `layout_of` gives")
        fields = [jnp.asarray(own, like.dtype) for own, like in zip(layout, shapes, strict=True)]
        for name, own, like in zip(shapes._fields, fields, shapes, strict=True):
            if own.shape != like.shape:
                raise InputError(
                    f"in {self.mode_name} mode, a layout's `{name}` has the shape "
                    f"{list(like.shape)}, and not {list(own.shape)}"
                )
        layout = type(shapes)(*fields)
        if not any(isinstance(field, jax.core.Tracer) for field in layout):
            check_level(layout.look)
            for cause, holds, place in self.faults(jax.device_get(layout), np):
                if holds:
                    raise InputError(f"at {tuple(map(int, place))}, {cause}")
        return layout

    @functools.cached_property
    def _shapes(self) -> Any:
        return jax.eval_shape(lambda n: self.read_layout(self.start(n), n), np.int32(0))


def is_free(blocked: Any, place: Any, xp: Any) -> Any:
    """Whether a place is within a grid [y, x], and not blocked."""
    x, y = (xp.clip(place[axis], 0, len(blocked) - 1) for axis in range(2))
    return (x == place[0]) & (y == place[1]) & ~blocked[y, x]


def reached(is_open: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The tiles [y, x] that can be walked to."""
    from scipy.ndimage import label  # The games load sooner without it.

    regions = label(is_open)[0]
    return regions == regions[start[1], start[0]]
