"""PPO in PyTorch, in CleanRL's style, on `iape.procgen`.

python examples/torch_ppo.py --env-id starpilot --total-steps 1000000
"""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch import nn

from iape.procgen import ProcgenEnv
from iape.procgen.gym import ProcgenVectorEnv


@dataclass
class Args:
    env_id: str = "starpilot"
    seed: int = 1
    total_steps: int = 25_000_000
    num_envs: int = 64
    num_steps: int = 256
    minibatches: int = 8
    epochs: int = 3
    learning_rate: float = 5e-4
    gamma: float = 0.999
    gae_lambda: float = 0.95
    clip: float = 0.2


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps + self.branch(maps)


class Agent(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in ((3, 16), (16, 32), (32, 32)):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
            layers += [Block(after), Block(after)]
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.ReLU(), nn.Linear(2048, 256), nn.ReLU())
        self.actor, self.critic = nn.Linear(256, actions), nn.Linear(256, 1)
        nn.init.orthogonal_(self.actor.weight, 0.01)

    def forward(self, frames: torch.Tensor) -> tuple[torch.distributions.Categorical, torch.Tensor]:
        features = self.body(frames.permute(0, 3, 1, 2) / 255)
        policy = torch.distributions.Categorical(logits=self.actor(features))
        return policy, self.critic(features).squeeze(1)


args = tyro.cli(Args)
torch.manual_seed(args.seed)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

games = ProcgenEnv(args.num_envs, args.env_id, distribution_mode="easy", rand_seed=args.seed)
envs = gym.wrappers.vector.RecordEpisodeStatistics(ProcgenVectorEnv(games))
envs = gym.wrappers.vector.NormalizeReward(envs, gamma=args.gamma)
envs = gym.wrappers.vector.ClipReward(envs, -10, 10)
agent = Agent(int(envs.single_action_space.n)).to(device)
optimizer = torch.optim.Adam(agent.parameters(), lr=args.learning_rate, eps=1e-5)

size = args.num_steps, args.num_envs
frames = torch.zeros(*size, 64, 64, 3, dtype=torch.uint8, device=device)
actions, log_probs, values, rewards, done = torch.zeros(5, *size, device=device)
seen = torch.as_tensor(envs.reset()[0], device=device)
for update in range(1, args.total_steps // (args.num_steps * args.num_envs) + 1):
    returns = []
    with torch.no_grad():
        for t in range(args.num_steps):
            policy, values[t] = agent(seen)
            frames[t], actions[t] = seen, policy.sample()
            log_probs[t] = policy.log_prob(actions[t])
            *results, _, info = envs.step(actions[t].long().cpu().numpy())
            seen, rewards[t], done[t] = (torch.as_tensor(own, device=device) for own in results)
            returns += list(info["episode"]["r"][info["_episode"]]) if "episode" in info else []
        advantages, following, running = torch.zeros_like(rewards), agent(seen)[1], 0
        for t in reversed(range(args.num_steps)):
            discount = args.gamma * (1 - done[t])
            error = rewards[t] + discount * following - values[t]
            advantages[t] = running = error + discount * args.gae_lambda * running
            following = values[t]

    rollout = [own.flatten(0, 1) for own in (frames, actions, log_probs, advantages, values)]
    for _ in range(args.epochs):
        for rows in torch.randperm(len(rollout[0])).chunk(args.minibatches):
            frame, action, log_prob, advantage, value = (own[rows] for own in rollout)
            policy, new_value = agent(frame)
            ratio = (policy.log_prob(action) - log_prob).exp()
            gain = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
            loss = -torch.min(ratio * gain, clipped * gain).mean() - 0.01 * policy.entropy().mean()
            loss += 0.25 * (new_value - value - advantage).square().mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
    mean = f"{np.mean(returns):.2f}" if returns else "unknown"
    print(f"update {update}: loss {loss.item():.4f}, return {mean} over {len(returns)} episodes")
