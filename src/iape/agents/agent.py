"""A trained agent, loaded from its folder without running any code that the folder names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape import ensemble
from iape.agents.actions import as_choice, in_games_actions
from iape.config.fields import KINDS
from iape.config.parts import loss_fingerprint, make_network, network_fingerprint
from iape.config.sameness import has_changed, has_name
from iape.config.settings import Settings
from iape.environment import check_action
from iape.envs.registry import ENV, in_our_words, make_named
from iape.errors import InputError
from iape.games.engine.game import NUM_ACTIONS
from iape.jax_settings import usual_jax, usual_key
from iape.losses.registry import as_loss
from iape.networks import Inputs, Network, Outputs
from iape.networks.network import CRITIC
from iape.networks.registry import AbsentCritic
from iape.parts.fingerprints import Fingerprint
from iape.parts.loading import IN_PYTHON, Part
from iape.storage.checkpoints import Checkpoint
from iape.storage.config import Config
from iape.storage.experts import find_run
from iape.storage.run_dir import RunDir


class AgentState(NamedTuple):
    """What an agent remembers of the episode so far."""

    memory: Any
    previous_action: Array
    first: Array


@dataclass(frozen=True)
class Agent:
    """Plays one game. `act` and `step` are pure, so `jax.vmap` makes it play many.

    Its actions are those of the environment that its settings describe.
    """

    settings: Settings
    steps: int
    network: Network
    policy: ensemble.Policy
    variables: Any

    @usual_jax()
    def start(self) -> AgentState:
        """The state for an episode's first step."""
        return AgentState(self.network.blank_memory(1), jnp.zeros(1, jnp.int32), jnp.ones(1, bool))

    @usual_jax()
    def act(
        self, state: AgentState, observation: Any, key: Array | None
    ) -> tuple[AgentState, Array]:
        """The next state, and an action drawn from the policy that the run is evaluated with.

        With no key, it is the likeliest action.
        """
        return self._act(
            self.variables, state, self._seen(observation), key if key is None else usual_key(key)
        )

    @usual_jax()
    def step(
        self,
        state: AgentState,
        observation: Any,
        previous_action: Any = None,
        *,
        scaled: bool = False,
    ) -> tuple[AgentState, Outputs]:
        """The next state, and logits [M, A], values [M], features [F] and beliefs [H].

        You choose the action, and give it at the next step. An episode's first step ignores it.
        With `scaled`, a uint8 observation is given as floats from 0 to 1, which have a gradient.
        """
        is_first = not isinstance(state.first, jax.core.Tracer) and bool(state.first[0])
        if previous_action is not None and not is_first:
            if choices := self.settings.agents_actions:
                check_action(previous_action, NUM_ACTIONS)
                previous_action = as_choice(choices, previous_action)
            check_action(previous_action, self.network.num_actions)
            state = state._replace(previous_action=jnp.asarray(previous_action, jnp.int32)[None])
        elif not is_first and not isinstance(state.first, jax.core.Tracer):
            raise InputError("after an episode's first step, `step` needs the previous action")
        state, outputs = self._step(self.variables, state, self._seen(observation, scaled))
        if choices := self.settings.agents_actions:
            outputs = outputs._replace(logits=in_games_actions(choices, outputs.logits))
        return state, outputs

    def make_env(self, env: Any = None, *, images: Any = None, **options: Any) -> Any:
        """The very game that it was trained on, but for `options`. One of your own is `env`."""
        settings = self.settings
        if env is None and (ENV.built_in(settings.env) is None or settings.env.count(":") > 1):
            raise not_named("env", settings.env)
        part = ENV.load(settings.env if env is None else env)
        names = getattr(part.found, "setting_names", {}) if not part.is_users else {}
        own = {option: getattr(settings, name) for option, name in names.items()}
        own |= {} if images is None else {"images": images}
        options = in_our_words(options) if "mode" in names else options
        return make_named(part, settings.env_options | own | options)

    def _seen(self, observation: Any, scaled: bool = False) -> Array:
        spec = self.network.spec
        seen = observation if isinstance(observation, Array) else np.asarray(observation)
        if seen.shape != spec.shape:
            raise InputError(
                f"the agent takes observations of shape {spec.shape}, not {seen.shape}: "
                "agent.make_env() gives the game that it was trained on"
            )
        if scaled and spec.dtype != "uint8":
            raise InputError(f"`scaled` is for uint8 observations, and these are {spec.dtype}")
        if scaled:
            return 255 * jnp.asarray(seen, jnp.float32)
        if not _casts_whole(seen, spec.dtype):
            raise InputError(
                f"the agent takes observations as the environment gives them, in {spec.dtype}, "
                f"and these are {seen.dtype}: for floats from 0 to 1, use step(..., scaled=True)"
            )
        return jnp.asarray(seen, spec.dtype)

    @cached_property
    def _step(self) -> Any:
        @jax.jit
        def step(variables: Any, state: AgentState, observation: Array) -> Any:
            inputs = Inputs(observation[None], state.previous_action, state.first)
            memory, outputs = self.network.step(variables, state.memory, inputs)
            state = AgentState(memory, state.previous_action, jnp.zeros(1, bool))
            return state, jax.tree.map(lambda rows: rows[0], outputs)

        return step

    @cached_property
    def _act(self) -> Any:
        @jax.jit
        def act(variables: Any, state: AgentState, observation: Array, key: Array | None) -> Any:
            state, outputs = self._step(variables, state, observation)
            # The agent is not told its level, so a policy that asks for the owner gets head 0.
            policy = self.policy(outputs.logits[None], jnp.zeros(1, jnp.int32))
            chosen = policy.argmax(axis=-1) if key is None else jax.random.categorical(key, policy)
            choices = self.settings.agents_actions
            action = jnp.asarray(choices)[chosen[0]] if choices else chosen[0]
            return state._replace(previous_action=chosen), action

        return act


def _casts_whole(values: Any, dtype: str) -> bool:
    if np.can_cast(values.dtype, dtype) or jnp.issubdtype(dtype, jnp.floating):
        return True
    is_real = jnp.issubdtype(values.dtype, jnp.floating)
    if isinstance(values, jax.core.Tracer):
        return not is_real
    # Bytes of 0 and 255 alone are still whole after a division by 255.
    may_be_scaled = is_real and dtype == "uint8" and values.max() <= 1
    return not may_be_scaled and np.array_equal(values, np.asarray(values).astype(dtype))


def load_agent(
    run: str | Path, *, encoder: Any = None, memory: Any = None, loss: Any = None
) -> Agent:
    """The agent at the newest good checkpoint of the run in the folder `run`, or `expert:GAME`.

    A user's encoder or memory must be given again, by name or as an object. So must a loss that
    has its own `evaluate` hook.
    """
    return open_run(find_run("the run", run), encoder, memory, loss)[0]


@usual_jax()
def open_run(run: RunDir, encoder: Any, memory: Any, loss: Any) -> tuple[Agent, Config, Checkpoint]:
    config = run.config()
    settings = config.settings
    given = {"encoder": encoder, "memory": memory}
    parts = {kind: _named_again(kind, settings, own) for kind, own in given.items()}
    network = make_network(settings, parts, config.observation_spec, config.num_actions)
    for part in parts.values():
        if part.is_users or part.name != getattr(settings, part.kind.name):
            _check_is_same(config, part, partial(network_fingerprint, settings, part, network))
    policy = ensemble.POLICIES.get(config.evaluation_policy)
    critic: Any = AbsentCritic()
    if policy is None or loss is not None:
        part = _named_again("loss", settings, loss)
        _check_is_same(config, part, partial(loss_fingerprint, settings, part, network))
        policy, critic = as_loss(part.found).evaluate, as_loss(part.found).critic
    checkpoint = run.checkpoint(settings.total_steps)
    variables = jax.device_put(checkpoint.variables())
    if CRITIC in variables["params"]:
        network = network.clone(critic=critic)
    return Agent(settings, checkpoint.step, network, policy, variables), config, checkpoint


def not_named(kind: str, name: str) -> InputError:
    in_python = f", or pass it as {kind}=..." if name.startswith(IN_PYTHON) else ""
    return InputError(
        f"this run's {kind} is {name!r}, and code that a folder names is never run unasked: "
        f"if you trust it, name it with --{kind}{in_python}"
    )


def _named_again(kind: str, settings: Settings, given: Any) -> Part:
    name = getattr(settings, kind)
    if given is None and KINDS[kind].built_in(name) is None:
        raise not_named(kind, name)
    return KINDS[kind].load(name if given is None else given)


def _check_is_same(config: Config, part: Part, take: Callable[[], Fingerprint]) -> None:
    name, then, now = (
        getattr(config.settings, part.kind.name),
        config.fingerprint(part.kind.name),
        take(),
    )
    if not has_name(part, name, then, now) or has_changed(then, now, take):
        raise InputError(f"{part.label} is not the source that this run was trained with")
