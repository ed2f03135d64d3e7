"""IAPE's acting and update in plain PyTorch."""

import math

import torch
from torch import Tensor

from iape.config.settings import Settings
from iape.environment import HostBatch
from iape.experiments.peers.network import Network
from iape.observations import ObservationSpec


def clipped_iw_returns(
    rewards: Tensor, discounts: Tensor, log_ratios: Tensor, values: Tensor, settings: Settings
) -> Tensor:
    """Eq. 31 for [T, B] steps."""
    steps, n = len(rewards), min(settings.n, len(rewards))

    def windows(sequence: Tensor, fill: float) -> Tensor:
        return torch.cat([sequence, torch.full_like(sequence[: n - 1], fill)]).unfold(0, n, 1)

    bounds = math.log(settings.w_min), math.log(settings.w_max)
    weights = windows(log_ratios, 0).cumsum(-1).clamp(*bounds).exp()
    after = windows(discounts, 1).cumprod(-1)
    before = torch.nn.functional.pad(after[..., :-1], (1, 0), value=1)
    bootstrap = values[(torch.arange(steps) + n).clamp(max=steps)]
    paid = (before * weights * windows(rewards, 0)).sum(-1)
    return paid + after[..., -1] * weights[..., -1] * bootstrap


class Trainer:
    def __init__(
        self,
        settings: Settings,
        spec: ObservationSpec,
        num_actions: int,
        games: HostBatch,
        device: str,
    ) -> None:
        self._settings, self._games, self._device = settings, games, device
        self._network = Network(settings, spec, num_actions).to(device)
        parameters = self._network.parameters()
        self._optimizer = torch.optim.Adam(
            parameters, settings.learning_rate, weight_decay=2 * settings.l2, fused=True
        )
        shape = (settings.rollout + 1, settings.num_envs)
        self._frames = torch.zeros(*shape, *spec.shape, dtype=torch.uint8, device=device)
        self._previous, self._levels = torch.zeros(2, *shape, dtype=torch.long, device=device)
        self._first = torch.ones(shape, dtype=torch.bool, device=device)
        self._rewards, self._log_probs = torch.zeros(2, shape[0] - 1, shape[1], device=device)
        self._memory = torch.zeros(2, shape[1], settings.memory_units, device=device)
        self._frames[-1], self._levels[-1] = map(torch.as_tensor, games.reset())

    def iterate(self) -> float:
        """Collects one rollout, learns from it, and returns the last loss."""
        memory = self._memory
        self._collect()
        self._network.train()
        for games in torch.randperm(self._settings.num_envs).split(self._settings.minibatch):
            loss = self._loss(memory, games.to(self._device))
            self._optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), self._settings.max_grad_norm)
            self._optimizer.step()
        return loss.item()

    @torch.no_grad()
    def _collect(self) -> None:
        self._network.eval()
        inputs = (self._frames, self._previous, self._first)
        for array in (*inputs, self._levels):
            array[0] = array[-1]
        for time in range(self._settings.rollout):
            self._memory, logits, _ = self._network(self._memory, *(a[time, None] for a in inputs))
            consensus = logits[0].softmax(-1).mean(1)
            actions = torch.multinomial(consensus, 1)
            outcome = self._games.step(actions[:, 0].int().cpu().numpy())
            self._log_probs[time] = consensus.gather(1, actions)[:, 0].log()
            self._rewards[time] = torch.as_tensor(outcome.rewards)
            self._previous[time + 1] = actions[:, 0]
            self._frames[time + 1] = torch.as_tensor(outcome.observations)
            self._first[time + 1] = torch.as_tensor(outcome.done)
            self._levels[time + 1] = torch.as_tensor(outcome.levels)

    def _loss(self, memory: Tensor, games: Tensor) -> Tensor:
        settings, previous, first = self._settings, self._previous[:, games], self._first[:, games]
        _, logits, values = self._network(memory[:, games], self._frames[:, games], previous, first)
        heads = (self._levels[:, games] % settings.heads)[..., None]
        values = values.take_along_dim(heads, 2)[..., 0]
        policy = logits.take_along_dim(heads[..., None], 2)[:-1, :, 0].log_softmax(-1)
        log_probs = policy.take_along_dim(previous[1:, :, None], 2)[..., 0]
        with torch.no_grad():
            rewards, discounts = self._rewards[:, games], settings.gamma * ~first[1:]
            log_ratios = log_probs - self._log_probs[:, games]
            targets = clipped_iw_returns(rewards, discounts, log_ratios, values, settings)
            later = torch.cat([targets[1:], values[-1:]])
            advantages = log_ratios.exp() * (rewards + discounts * later - values[:-1])
        errors, entropy = (values[:-1] - targets) ** 2, -(policy.exp() * policy).sum(-1)
        losses = settings.value_weight * errors - advantages * log_probs
        return (losses - settings.entropy_weight * entropy).mean()
