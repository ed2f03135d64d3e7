"""What format 1 knew a user's loss by."""

import hashlib
import inspect
from typing import Any

from iape.losses.registry import as_loss
from iape.parts.loading import Part


def loss_sha256(part: Part) -> str | None:
    """Of the loss's file, or of a function's source and the numbers that it closes over.

    It is all that format 1 recorded of a loss, so it must be worked out in just this way.
    """
    if part.file_sha256 is not None:
        return part.file_sha256
    loss = as_loss(part.found)
    hooks: list[Any] = [loss.function, loss.act, loss.evaluate, *filter(None, [loss.prepare])]
    try:
        own = (hook for hook in hooks if not getattr(hook, "__module__", "").startswith("iape."))
        source = "".join(map(inspect.getsource, own))
        captured = (
            inspect.getclosurevars(loss.function) if inspect.isfunction(loss.function) else None
        )
    except (OSError, TypeError, ValueError):
        return None
    names = {**captured.globals, **captured.nonlocals} if captured else {}
    numbers = sorted((k, v) for k, v in names.items() if isinstance(v, int | float | str))
    return hashlib.sha256(f"{source}{numbers}".encode()).hexdigest()


def is_format_1_loss(saved: dict[str, Any], part: Part) -> bool:
    same_name = saved["loss"].rpartition(":")[2] == part.name.rpartition(":")[2]
    return part.kind.name == "loss" and same_name and saved["loss_sha256"] == loss_sha256(part)
