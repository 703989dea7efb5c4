"""The architecture of Stable Diffusion's VAE decoder, which makes 8×8 pixels of each latent."""

import torch
from torch import nn

WIDTHS = (512, 512, 256, 128)


def group_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(32, channels, eps=1e-6)


def activated_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(group_norm(inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(activated_conv(inputs, outputs), activated_conv(outputs, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.body(x)


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = group_norm(channels)
        self.query, self.key, self.value, self.output = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        heads = [projection(tokens).unsqueeze(1) for projection in (self.query, self.key, self.value)]
        mixed = nn.functional.scaled_dot_product_attention(*heads).squeeze(1)
        return x + self.output(mixed).transpose(1, 2).reshape(x.shape)


def decoder() -> nn.Module:
    channels = WIDTHS[0]
    layers = [nn.Conv2d(4, 4, 1), nn.Conv2d(4, channels, 3, padding=1)]
    layers += [Residual(channels, channels), Attention(channels), Residual(channels, channels)]
    for level, width in enumerate(WIDTHS):
        if level > 0:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(channels, channels, 3, padding=1)]
        layers += [Residual(channels, width), Residual(width, width), Residual(width, width)]
        channels = width
    return nn.Sequential(*layers, activated_conv(channels, 3))
