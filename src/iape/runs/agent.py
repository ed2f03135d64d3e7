"""A trained agent, loaded from its folder without running any code that the folder names."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble
from iape.errors import InputError
from iape.networks import Inputs, Memory, Network
from iape.observations import ObservationSpec
from iape.runs import checkpoints, folder
from iape.runs.experiment import make_network
from iape.runs.settings import Settings
from iape.runs.user_losses import adopt_loss, load_loss


class AgentState(NamedTuple):
    """What an agent remembers of the episode so far."""

    memory: Memory
    previous_action: Array
    first: Array


@dataclass(frozen=True)
class Agent:
    """Plays one game. `act` is pure, so `jax.vmap` makes it play many."""

    settings: Settings
    steps: int
    network: Network
    policy: ensemble.Policy
    variables: Any

    def start(self) -> AgentState:
        """The state for an episode's first step."""
        return AgentState(self.network.blank_memory(1), jnp.zeros(1, jnp.int32), jnp.ones(1, bool))

    def act(self, state: AgentState, observation: Any, key: Array) -> tuple[AgentState, Array]:
        """The next state, and an action drawn from the policy that the run is evaluated with."""
        spec = self.network.spec
        observation = jnp.asarray(observation, spec.dtype)
        if observation.shape != spec.shape:
            raise InputError(
                f"the agent takes observations of shape {spec.shape}, not {observation.shape}"
            )
        return _act(self.network, self.policy, self.variables, state, observation, key)


@partial(jax.jit, static_argnums=(0, 1))
def _act(
    network: Network,
    policy: ensemble.Policy,
    variables: Any,
    state: AgentState,
    observation: Array,
    key: Array,
) -> tuple[AgentState, Array]:
    inputs = Inputs(observation[None], state.previous_action, state.first)
    memory, outputs = network.step(variables, state.memory, inputs)
    # The agent is not told its level, so a policy that asks for the owner gets head 0.
    actions = jax.random.categorical(key, policy(outputs.logits, jnp.zeros(1, jnp.int32)))
    return AgentState(memory, actions, jnp.zeros(1, bool)), actions[0]


def load_agent(run: str | Path, *, loss: Any = None) -> Agent:
    """The agent at the newest good checkpoint of the run in the folder `run`.

    `loss` (a name, function or `Loss`) is needed only if the run's has its own `evaluate` hook.
    """
    path = Path(run).expanduser()
    config = folder.read_config(path)
    settings = folder.settings_of(config)
    saved = config["observation_spec"]
    picture = saved["picture"] and tuple(saved["picture"])
    spec = ObservationSpec(tuple(saved["shape"]), saved["dtype"], picture)
    network = make_network(settings, spec, config["num_actions"])
    policy = _policy(config, loss)
    checkpoint = checkpoints.newest(path)
    if checkpoint.step < settings.total_steps:
        print(
            f"warning: this run is unfinished: its weights are from step {checkpoint.step:,} "
            f"of {settings.total_steps:,}",
            file=sys.stderr,
        )
    return Agent(settings, checkpoint.step, network, policy, jax.device_put(checkpoint.variables()))


def _policy(config: dict[str, Any], loss: Any) -> ensemble.Policy:
    if loss is not None:
        found, digest = load_loss(loss) if isinstance(loss, str) else adopt_loss(loss)[1:]
        if digest != config["loss_sha256"] or (digest is None and loss != config["loss"]):
            raise InputError(f"--loss {loss} is not the source that this run was trained with")
        return found.evaluate
    if config["evaluation_policy"] not in ensemble.POLICIES:
        raise InputError(
            f"this run is evaluated by a hook in {config['loss']!r}, and code that a folder names "
            "is never run unasked: if you trust it, name it with --loss"
        )
    return ensemble.POLICIES[config["evaluation_policy"]]
