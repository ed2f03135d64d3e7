"""Finds the loss that a run names, and checks it before anything is trained."""

import hashlib
import importlib
import inspect
import sys
import types
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from iape.errors import InputError, choose
from iape.losses import BUILT_IN, Loss, LossSettings, Metrics, Outputs, Trajectory

RESERVED_METRICS = {
    *("step", "loss", "steps_per_second", "episodes", "episode_return", "episode_length"),
    *("train_return", "test_return", "entropy", "head_share", "head_disagreement"),
    *("first_ratio", "first_ratio_error", "gradient_norm"),
}


def load_loss(name: str) -> tuple[Loss, str | None]:
    """The loss and, for a user's own, the SHA-256 of the file that it is in. Runs that file."""
    if name in BUILT_IN:
        return BUILT_IN[name], None
    place, _, attribute = name.rpartition(":")
    try:
        module, source = _run_file(place) if place.endswith(".py") else _import(place)
    except Exception as error:
        raise InputError(f"--loss {name} cannot be loaded: {_describe(error)}") from error
    if not hasattr(module, attribute):
        found = [key for key, value in vars(module).items() if _is_own_loss(value, module)]
        spelled = choose(f"--loss {name}: the function", attribute, found)
        raise InputError(f"--loss {name} is unknown: did you mean {place}:{spelled}?")
    return _as_loss(name, getattr(module, attribute)), hashlib.sha256(source).hexdigest()


def adopt_loss(given: Any) -> tuple[str, Loss, str]:
    """The name, loss and source hash of a function or `Loss` handed over in Python."""
    function = given.function if isinstance(given, Loss) else given
    name = f"<python>:{getattr(function, '__name__', 'loss')}"
    loss = _as_loss(name, given)
    hooks: list[Any] = [loss.act, loss.evaluate, *([loss.prepare] if loss.prepare else [])]
    try:
        source = "".join(inspect.getsource(part) for part in (function, *hooks) if _is_users(part))
    except (OSError, TypeError) as error:
        raise InputError(
            f"the loss {name} has no source to hash: define it with `def`, in a file or a notebook"
        ) from error
    # Two losses from one factory differ only in the numbers that they close over.
    captured = inspect.getclosurevars(function) if inspect.isfunction(function) else None
    names = {**captured.globals, **captured.nonlocals} if captured else {}
    numbers = sorted((k, v) for k, v in names.items() if isinstance(v, int | float | str))
    return name, loss, hashlib.sha256(f"{source}{numbers}".encode()).hexdigest()


def check_loss(
    name: str, loss: Loss, settings: LossSettings, shape: tuple[int, int, int, int]
) -> None:
    """Traces the loss and its hooks on a minibatch of `shape`, [T, B, M, A]. Compiles nothing."""
    steps, batch, heads, actions = shape

    def trace() -> Any:
        real, whole, flags = (jnp.zeros((steps, batch), kind) for kind in (float, int, bool))
        trajectory = Trajectory(whole, real, flags, flags, whole, whole, real, real)
        if loss.prepare is not None:
            trajectory = trajectory._replace(prepared=loss.prepare(trajectory, real[0], settings))
        outputs = Outputs(jnp.zeros(shape), jnp.zeros((steps + 1, batch, heads)))
        policies = [policy(outputs.logits[0], whole[0]) for policy in (loss.act, loss.evaluate)]
        return loss.function(outputs, trajectory, settings), trajectory.prepared, policies

    try:
        (total, metrics), prepared, policies = jax.eval_shape(trace)
    except Exception as error:
        raise InputError(f"--loss {name} fails on a minibatch: {_describe(error)}") from error
    if getattr(total, "shape", None) != () or not jnp.issubdtype(total.dtype, jnp.floating):
        raise InputError(f"--loss {name} must return a real scalar, not {_kind(total)}")
    for key, value in metrics.items():
        if not isinstance(key, str) or key in RESERVED_METRICS:
            raise InputError(f"--loss {name} cannot name a metric {key!r}: choose another name")
        if getattr(value, "shape", None) != ():
            raise InputError(
                f"--loss {name}: the metric {key!r} must be a scalar, not {_kind(value)}"
            )
    if any(array.shape[:2] != (steps, batch) for array in jax.tree.leaves(prepared)):
        raise InputError(f"--loss {name}: `prepare` must return arrays of [T, B, ...]")
    if any(getattr(policy, "shape", None) != (batch, actions) for policy in policies):
        raise InputError(
            f"--loss {name}: `act` and `evaluate` must return log-probabilities [B, A]"
        )


def _as_loss(name: str, found: Any) -> Loss:
    loss = found if isinstance(found, Loss) else Loss(found)
    try:
        inspect.signature(loss.function).bind(*[None] * 3)  # type: ignore[call-arg]
    except TypeError as error:
        raise InputError(
            f"--loss {name} must be a function with the signature (outputs, trajectory, settings)"
        ) from error

    def with_metrics(*arguments: Any) -> tuple[jax.Array, Metrics]:
        result: Any = loss.function(*arguments)
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if is_pair else (result, {})

    return replace(loss, function=with_metrics)


def _run_file(place: str) -> tuple[types.ModuleType, bytes]:
    # Not an import: the bytes that are hashed are the ones that run, never a stale .pyc.
    path = Path(place).expanduser()
    source = path.read_bytes()
    module = types.ModuleType(f"iape_user_loss_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module, source


def _import(place: str) -> tuple[types.ModuleType, bytes]:
    module = importlib.import_module(place)
    return module, Path(inspect.getfile(module)).read_bytes()


def _is_own_loss(value: Any, module: types.ModuleType) -> bool:
    return isinstance(value, Loss) or (
        inspect.isfunction(value) and value.__module__ == module.__name__
    )


def _is_users(function: Any) -> bool:
    return not getattr(function, "__module__", "").startswith("iape.")


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _kind(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"{value.dtype} of shape {list(value.shape)}"
    return f"a {type(value).__name__}"
