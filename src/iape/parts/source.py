"""Tells a user's code from a library's, and words the errors that it raises."""

import functools
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

from iape.errors import InputError, UserCodeError

_USUAL_FOLDERS = {"site-packages", "dist-packages"}
_OWN, _STANDARD = Path(__file__).parent.parent, Path(sysconfig.get_path("stdlib"))


def is_library(filename: str | None) -> bool:
    if filename is None or filename.startswith("<frozen"):
        return True
    path = Path(filename)
    if _USUAL_FOLDERS & set(path.parts):
        return True
    return not {_OWN, _STANDARD, *_installed_elsewhere()}.isdisjoint([path, *path.parents])


@functools.cache
def _installed_elsewhere() -> set[Path]:
    """The packages that pip put in a folder of another name, as with --target."""
    folders = [entry for entry in sys.path if not _USUAL_FOLDERS & set(Path(entry).parts)]
    return {
        Path(str(found.locate_file(file.parts[0])))
        for found in distributions(path=folders)
        if found.read_text("RECORD")
        for file in found.files or ()
    }


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Turns an error into one sentence that starts with `what`, and says where it was raised."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f)]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        first_line = str(error).partition("\n")[0]
        # Wrong shapes and wrong options raise these two, and the sentence says all there is to say.
        plain = not frames or isinstance(error, TypeError | ValueError)
        kind = InputError if plain else UserCodeError
        raise kind(f"{what}: {type(error).__name__}: {first_line}{place}") from error


def is_users(frame: traceback.FrameSummary) -> bool:
    return not is_library(frame.filename)


def describe(value: object) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} of shape {list(value.shape)}"
    return f"a {type(value).__name__}"
