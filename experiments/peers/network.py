"""The agent's network in PyTorch, layer for layer. Both peers use it."""

import math

import torch
from torch import Tensor, nn

from iape.config.settings import Settings
from iape.networks.encoders import IMPALA_CHANNELS
from iape.observations import ObservationSpec


class Residual(nn.Module):
    def __init__(self, channels: int, batch_norm: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for _ in range(2):
            layers += [nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1, bias=not batch_norm)]
            layers += [nn.BatchNorm2d(channels)] if batch_norm else []
        self.body = nn.Sequential(*layers)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.body(maps)


class Encoder(nn.Module):
    """Takes floats in [0, 1]. Pictures are [N, C, H, W]."""

    def __init__(self, settings: Settings, spec: ObservationSpec) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        size, self.in_bfloat16 = spec.size, settings.precision == "bf16"
        if settings.encoder == "impala":
            height, width, channels = spec.shape
            for wider in IMPALA_CHANNELS:
                layers += [nn.Conv2d(channels, wider, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
                layers += [Residual(wider, settings.norm == "batch") for _ in range(2)]
                height, width, channels = math.ceil(height / 2), math.ceil(width / 2), wider
            layers.append(nn.ReLU())
            size = height * width * channels
        output = nn.Linear(size, settings.encoder_units)
        norm = nn.LayerNorm(settings.encoder_units) if settings.norm == "layer" else nn.Identity()
        self.layers = nn.Sequential(*layers, nn.Flatten(), output, norm, nn.ReLU())
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, observations: Tensor) -> Tensor:
        if observations.ndim == 4:
            observations = observations.contiguous(memory_format=torch.channels_last)
        with torch.autocast(observations.device.type, torch.bfloat16, self.in_bfloat16):
            return self.layers(observations).float()


class Heads(nn.Module):
    def __init__(self, settings: Settings, outputs: int) -> None:
        super().__init__()
        units, self.count, self.own_scale = (
            settings.memory_units,
            settings.heads,
            settings.own_scale,
        )
        self.own = nn.Linear(units, self.count * outputs)
        self.shared = (
            nn.Linear(units, outputs) if settings.shared_layer and self.count > 1 else None
        )
        self.norm = nn.BatchNorm1d(units) if settings.norm == "batch" else nn.Identity()

    def forward(self, beliefs: Tensor) -> Tensor:
        flat = self.norm(beliefs.flatten(0, 1))
        outputs = self.own(flat).unflatten(1, (self.count, -1))
        if self.shared is not None:
            outputs = self.shared(flat)[:, None] + self.own_scale * outputs
        return outputs.unflatten(0, beliefs.shape[:2])


class Network(nn.Module):
    def __init__(self, settings: Settings, spec: ObservationSpec, num_actions: int) -> None:
        super().__init__()
        self.num_actions, units = num_actions, settings.memory_units
        self.encoder = Encoder(settings, spec)
        self.lstm = nn.LSTMCell(settings.encoder_units + num_actions, units)
        self.norm = nn.LayerNorm(units) if settings.norm == "layer" else nn.Identity()
        self.policy, self.value = Heads(settings, num_actions), Heads(settings, 1)

    def forward(
        self, memory: Tensor, observations: Tensor, previous: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Over [T, B] steps of uint8 observations. The memory is [2, B, units]."""
        frames = observations.flatten(0, 1).float() / 255
        features = self.encoder(frames.permute(0, 3, 1, 2) if frames.ndim == 4 else frames)
        kept = (~first)[..., None].float()
        actions = nn.functional.one_hot(previous, self.num_actions) * kept
        inputs = torch.cat([features.unflatten(0, first.shape), actions], dim=-1)
        (hidden, cell), beliefs = memory.unbind(), []
        for step_inputs, step_kept in zip(inputs, kept, strict=True):
            hidden, cell = self.lstm(step_inputs, (hidden * step_kept, cell * step_kept))
            beliefs.append(hidden)
        normed = self.norm(torch.stack(beliefs))
        return torch.stack([hidden, cell]), self.policy(normed), self.value(normed).squeeze(-1)
