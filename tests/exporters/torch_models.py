"""Small PyTorch models. A row gives a function, the layers that it takes first, and the inputs that it takes next."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
from runs import Input, floats, integers, padding, uniform
from torch import Tensor, nn

TORCHSCRIPT, DYNAMO = "torchscript", "dynamo"


class Model(nn.Module):
    """`only` names the one exporter that can write the model correctly. `opset` replaces the exporter's default."""

    def __init__(
        self, function: Callable, *arguments: nn.Module | Input, only: str | None = None, opset: int | None = None
    ) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(each for each in arguments if isinstance(each, nn.Module))
        self.inputs = [each for each in arguments if isinstance(each, Input)]
        self.only = only
        self.opset = opset

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.function(*self.layers, *inputs)


def chain(input: Input, *layers: nn.Module, only: str | None = None) -> Model:
    return Model(nn.Sequential(*layers), input, only=only)


def each_of(input: Input, *layers: nn.Module, only: str | None = None) -> Model:
    """One output for each layer."""
    return Model(lambda layers, x: tuple(layer(x) for layer in layers), nn.ModuleList(layers), input, only=only)


def resized(input: Input, *settings: dict, only: str | None = None, **shared: object) -> Model:
    return Model(lambda x: tuple(F.interpolate(x, **each, **shared) for each in settings), input, only=only)


IMAGE = floats("batch", 4, "height", "width")
# Enough channels for the convolutions' fast paths.
FEATURES = floats("batch", 32, "height", "width")
VOLUME = floats("batch", 2, "length", "height", 6)
LINE = floats("batch", 32, "length")
TOKENS = floats("batch", "length", 16)
HEADS = floats("batch", 4, "length", 8)
WAVE = floats("batch", "samples")
GRID = uniform(-1.3, 1.3, "batch", 5, "length", 2)
SCALES = [{"scale_factor": 2}, {"scale_factor": 0.5}, {"scale_factor": (1.5, 0.75)}]
SIZES = [{"size": (64, 5)}, {"size": (7, 40)}]


def partial_convolution(conv: nn.Conv2d, x: Tensor) -> tuple[Tensor, Tensor]:
    known = (x != 0).float()
    count = F.conv2d(known, torch.ones(32, 32, 3, 3), padding=1)
    hole = count == 0
    return (conv(x) / count.masked_fill(hole, 1)).masked_fill(hole, 0), hole


def local_contrast(x: Tensor) -> Tensor:
    return x / torch.sqrt(F.conv2d(x * x, torch.ones(32, 32, 3, 3), padding=1) + 1e-7)


def squeeze_and_excite(conv: nn.Module, gate: nn.Module, x: Tensor) -> Tensor:
    y = F.hardswish(conv(x))
    return x + y * F.hardsigmoid(gate(F.adaptive_avg_pool2d(y, 1)))


def u_net(down: nn.Module, up: nn.Module, x: Tensor) -> Tensor:
    coarse = F.relu(down(F.max_pool2d(x, 2)))
    return up(torch.cat([x, F.interpolate(coarse, size=x.shape[2:], mode="bilinear")], 1))


def written_out_attention(projection: nn.Linear, x: Tensor, padded: Tensor) -> Tensor:
    q, k, v = (each.reshape(x.shape[0], -1, 2, 8).transpose(1, 2) for each in projection(x).chunk(3, -1))
    bias = padded[:, None, None].float() * torch.finfo(torch.float32).min
    return ((q @ k.transpose(-1, -2) / 8**0.5 + bias).softmax(-1) @ v).transpose(1, 2).flatten(2)


def sliding_window_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    position = torch.arange(q.shape[2])
    distance = position[:, None] - position
    scores = (q @ k.transpose(-1, -2) * 0.25).masked_fill((distance < 0) | (distance > 3), -torch.inf)
    return scores.softmax(-1) @ v


def rotary(x: Tensor) -> Tensor:
    angles = torch.arange(x.shape[2])[:, None] * 100 ** -(torch.arange(8) % 4 / 4)
    return x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()


def mean_pooling(embedding: nn.Embedding, ids: Tensor, padded: Tensor) -> Tensor:
    kept = (~padded)[..., None].float()
    return F.normalize((embedding(ids) * kept).sum(1) / kept.sum(1).clamp(min=1e-9))


def lstm_outputs(lstm: nn.LSTM, x: Tensor) -> tuple[Tensor, ...]:
    y, (hidden, cell) = lstm(x)
    return y, hidden, cell


def packed_lstm(lstm: nn.LSTM, x: Tensor, padded: Tensor) -> tuple[Tensor, Tensor]:
    packed = nn.utils.rnn.pack_padded_sequence(x, (~padded).sum(1), batch_first=True, enforce_sorted=False)
    y, (hidden, _) = lstm(packed)
    return nn.utils.rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])[0], hidden


def assign_slices(x: Tensor) -> Tensor:
    y = x.clone()
    y[:, 1:3, ::2] = x[:, :2, ::2] * 2
    y[..., -1] += 1
    y[y < -1] = 0.5
    return y


def stft(x: Tensor, window: int, **settings: object) -> Tensor:
    return torch.stft(x, win_length=window, window=torch.hann_window(window), normalized=True, **settings)


def boxes(corners: Tensor) -> Tensor:
    return torch.cat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)


INTERPOLATION = {
    "nearest": resized(IMAGE, *SCALES, *SIZES, mode="nearest"),
    "nearest-exact": resized(IMAGE, *SCALES, *SIZES, mode="nearest-exact", only=DYNAMO),
    "bilinear": resized(IMAGE, *SCALES, *SIZES, mode="bilinear"),
    "bilinear-slightly-larger": resized(IMAGE, {"scale_factor": 1.1}, mode="bilinear"),
    "bilinear-align-corners": resized(IMAGE, *SCALES, *SIZES, mode="bilinear", align_corners=True),
    "bilinear-antialias": resized(IMAGE, *SIZES, mode="bilinear", antialias=True, only=DYNAMO),
    "bicubic": resized(IMAGE, *SCALES, *SIZES, mode="bicubic"),
    "bicubic-align-corners": resized(IMAGE, *SCALES, *SIZES, mode="bicubic", align_corners=True),
    "bicubic-antialias": resized(IMAGE, *SIZES, mode="bicubic", antialias=True, only=DYNAMO),
    "linear": resized(LINE, {"scale_factor": 4}, {"size": 3}, {"size": 1}, mode="linear"),
    "trilinear": resized(VOLUME, {"scale_factor": 2}, {"size": (4, 11, 3)}, mode="trilinear"),
    "grid-sample": Model(
        lambda x, grid: (
            F.grid_sample(x, grid, align_corners=False),
            F.grid_sample(x, grid, "nearest", "border", align_corners=True),
            F.grid_sample(x, grid, "bilinear", "reflection", align_corners=True),
            F.grid_sample(x, grid, "bicubic", "zeros", align_corners=False),
        ),
        IMAGE,
        GRID,
    ),
    "spatial-transformer": Model(
        lambda x, theta: F.grid_sample(
            x, F.affine_grid(theta, (x.shape[0], 4, 7, 9), align_corners=False), align_corners=False
        ),
        IMAGE,
        uniform(-1, 1, "batch", 2, 3),
    ),
    "pixel-shuffle": chain(IMAGE, nn.PixelShuffle(2), nn.Conv2d(1, 2, 3, padding=1), nn.PixelUnshuffle(2)),
}

POOLING = {
    "max-pool": each_of(
        IMAGE,
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.MaxPool2d(2, 2, 1, ceil_mode=True),
        nn.MaxPool2d(3, 1, 1, dilation=2),
    ),
    "max-pool-indices": chain(IMAGE, nn.MaxPool2d(3, 2, 1, return_indices=True)),
    "average-pool": each_of(
        IMAGE,
        nn.AvgPool2d(3, 2, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AvgPool2d(2, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d(1),
    ),
    "pool-1d": each_of(
        floats("batch", 4, 38), nn.MaxPool1d(3, 2, ceil_mode=True), nn.AvgPool1d(4, 3, 1), nn.LPPool1d(2, 3)
    ),
    "pool-3d": each_of(VOLUME, nn.MaxPool3d(2, ceil_mode=True), nn.AvgPool3d(3, 2, 1, count_include_pad=False)),
}

CONVOLUTIONS = {
    "conv": each_of(
        FEATURES,
        nn.Conv2d(32, 32, 3, padding=1),
        nn.Conv2d(32, 32, 5, 2, 2, groups=32),
        nn.Conv2d(32, 12, (1, 3), dilation=2, groups=4),
        nn.Conv2d(32, 5, 4, padding="same"),
    ),
    "conv-padding-modes": each_of(
        IMAGE, *(nn.Conv2d(4, 6, 3, padding=2, padding_mode=mode) for mode in ["reflect", "replicate", "circular"])
    ),
    "conv-causal": chain(LINE, nn.ConstantPad1d((6, 0), 0), nn.Conv1d(32, 64, 7), nn.GLU(1)),
    "conv-3d": each_of(VOLUME, nn.Conv3d(2, 4, 3, (1, 2, 1), 1), nn.ConvTranspose3d(2, 3, 2, 2)),
    "conv-transpose": each_of(
        IMAGE,
        nn.ConvTranspose2d(4, 6, 4, 2, 1),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
        nn.ConvTranspose2d(4, 3, (2, 3), (3, 1), dilation=(1, 2)),
    ),
    "vocoder": chain(
        LINE,
        nn.ConvTranspose1d(32, 32, 16, 8, 4),
        nn.LeakyReLU(0.1),
        nn.Conv1d(32, 32, 3, padding=3, dilation=3),
        nn.Tanh(),
    ),
    "partial-convolution": Model(partial_convolution, nn.Conv2d(32, 32, 3, padding=1), FEATURES),
    "local-contrast": Model(local_contrast, FEATURES),
    "squeeze-and-excite": Model(
        squeeze_and_excite, nn.Conv2d(32, 32, 3, 1, 1, groups=32), nn.Conv2d(32, 32, 1), FEATURES
    ),
    "u-net": Model(u_net, nn.Conv2d(4, 28, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1), IMAGE),
    "pad-and-crop": Model(lambda x: (F.pad(x, (2, -1, -3, 1), value=0.5), F.pad(x, (3, 0, 1, 2), "reflect")), IMAGE),
    "unfold": chain(IMAGE, nn.Unfold(3, padding=1, stride=2)),
    "fold": chain(floats("batch", 18, 16), nn.Fold((7, 8), 3, padding=1, stride=2)),
}

NORMS = {
    "batch-norm": chain(
        FEATURES, nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.PReLU(32)
    ),
    "group-norm": chain(FEATURES, nn.GroupNorm(8, 32), nn.SiLU()),
    "instance-norm": each_of(IMAGE, nn.InstanceNorm2d(4, affine=True), nn.LocalResponseNorm(3)),
    "layer-norm": chain(TOKENS, nn.LayerNorm(16), nn.Linear(16, 24), nn.GELU(), nn.LayerNorm(24, eps=1e-12)),
    "rms-norm": chain(TOKENS, nn.RMSNorm(16, eps=1e-6), nn.Linear(16, 8), only=DYNAMO),
    "statistics": Model(
        lambda x: (x.std(-1), x.var((1, 2), unbiased=False), x.logsumexp(1), x.norm(1, -1), x.amax(1), x.cumsum(1)),
        TOKENS,
    ),
    "activations": each_of(
        TOKENS,
        *(nn.ELU(), nn.SELU(), nn.CELU(2), nn.Mish(), nn.Softplus(), nn.GELU("tanh"), nn.ReLU6(), nn.Softsign()),
        *(nn.Hardshrink(), nn.Softshrink(), nn.Sigmoid(), nn.LogSoftmax(1), nn.Softmax(-1)),
    ),
}

ATTENTION = {
    "attention-causal": Model(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), HEADS, HEADS, HEADS
    ),
    "attention-padded": Model(
        lambda q, k, v, padded: F.scaled_dot_product_attention(q, k, v, ~padded[:, None, None]),
        *(HEADS, HEADS, HEADS, padding()),
    ),
    "attention-grouped": Model(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=True),
        *(HEADS, floats("batch", 2, "width", 8), floats("batch", 2, "width", 8)),
        only=DYNAMO,
    ),
    "attention-written-out": Model(written_out_attention, nn.Linear(16, 48), TOKENS, padding()),
    "attention-sliding-window": Model(sliding_window_attention, HEADS, HEADS, HEADS),
    "transformer-encoder": Model(
        lambda layer, x, padded: layer(x, src_key_padding_mask=padded),
        nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True, norm_first=True),
        TOKENS,
        padding(),
        only=DYNAMO,
    ),
    # The TorchScript exporter makes the lengths in MultiheadAttention constant.
    "transformer-decoder": Model(
        lambda layer, x, memory: layer(x, memory, nn.Transformer.generate_square_subsequent_mask(7)),
        nn.TransformerDecoderLayer(16, 2, 32, batch_first=True),
        floats("batch", 7, 16),
        floats("batch", 11, 16),
    ),
    "rotary": Model(rotary, HEADS),
    "mean-pooling": Model(mean_pooling, nn.Embedding(50, 16), integers(0, 50, "batch", "length"), padding()),
}

RECURRENT = {
    "lstm": Model(lstm_outputs, nn.LSTM(16, 12, 2, batch_first=True, bidirectional=True), TOKENS),
    "lstm-packed": Model(
        packed_lstm, nn.LSTM(16, 12, batch_first=True, bidirectional=True), TOKENS, padding(), only=TORCHSCRIPT
    ),
    "gru": Model(lambda gru, x, state: gru(x, state), nn.GRU(16, 12, batch_first=True), TOKENS, floats(1, "batch", 12)),
    "rnn": chain(floats("batch", 7, 16), nn.RNN(16, 12, nonlinearity="relu", batch_first=True, bidirectional=True)),
    "lstm-cell": chain(floats("batch", 16), nn.LSTMCell(16, 12)),
}

INDEXING = {
    "slices": Model(
        lambda x: (x[:, -1], x[..., 1:-2:3], x.flip(2, 3), x.roll((2, -3), (2, 3)), x.repeat(1, 2, 1, 2)), IMAGE
    ),
    "assign-slices": Model(assign_slices, IMAGE),
    "gather": Model(
        lambda x, ids: (x.gather(2, ids[..., None].abs()), x[:, :, ids[0]], x[torch.arange(x.shape[0]), ids[:, 0] % 5]),
        TOKENS,
        integers(-15, 16, "batch", "length"),
    ),
    "scatter": Model(
        lambda x, ids: (
            x.scatter(2, ids[..., :1], 2.0),
            x.scatter_add(2, ids, x),
            x.scatter_reduce(2, ids, x, "amax"),
            F.one_hot(ids, 16),
        ),
        TOKENS,
        integers(0, 16, "batch", "length", 16),
    ),
    "select-by-value": Model(
        lambda x: (x[x > 0.5], (x > 0.5).nonzero(), x[x > 5000], x.argmax(1), x.argmin(-1)), TOKENS
    ),
    "sort": Model(lambda x: (x.topk(3, 1).values, x.sort(-1, descending=True).values, x.tril(1), x.triu(-2)), TOKENS),
    "integer-arithmetic": Model(
        lambda a, x: (
            a.abs() // 3,
            a % -4,
            a.fmod(3),
            a.div(4, rounding_mode="trunc"),
            (x * 2.5).round(),
            (x * 3).long(),
            x % 0.75,
        ),
        integers(-20, 20, "batch", "length"),
        TOKENS,
    ),
    # The TorchScript exporter rounds a negative quotient towards zero.
    "floor-division": Model(lambda a: a // 3, integers(-20, 20, "batch", "length"), only=DYNAMO),
    "einsum": Model(
        lambda a, b: (torch.einsum("bhld,bhmd->blm", a, b), torch.einsum("bhld,bhld->bh", a, b)), HEADS, HEADS
    ),
    "non-maximum-suppression": Model(
        lambda corners, scores: torchvision.ops.nms(boxes(corners), scores, 0.4),
        uniform(1, 10, "rows", 4),
        uniform(0, 1, "rows"),
    ),
    "roi-align": Model(
        lambda x, corners: torchvision.ops.roi_align(x, F.pad(boxes(corners), (1, 0)), 3, 0.5, 2, aligned=True),
        IMAGE,
        uniform(1, 12, "length", 4),
    ),
}

SIGNALS = {
    "stft": Model(
        lambda x: (
            stft(x, 64, n_fft=64, hop_length=16, return_complex=False),
            stft(x, 60, n_fft=100, center=False, return_complex=False),
        ),
        WAVE,
    ),
    "spectrogram": Model(
        lambda x: stft(x, 128, n_fft=128, hop_length=50, return_complex=True).abs(), WAVE, only=DYNAMO
    ),
    "fft-filter": Model(
        lambda x: torch.fft.irfft(torch.fft.rfft(x) * torch.linspace(1, 0, 9), 16), TOKENS, only=DYNAMO
    ),
}

MODELS = INTERPOLATION | POOLING | CONVOLUTIONS | NORMS | ATTENTION | RECURRENT | INDEXING | SIGNALS


def at_opset(opset: int, exporter: str, *names: str) -> dict[str, Model]:
    return {
        f"{name}-opset-{opset}": Model(model.function, *model.layers, *model.inputs, only=exporter, opset=opset)
        for name, model in MODELS.items()
        if name in names
    }


# Many export scripts still ask for opset 11, where Softmax, Squeeze and the reductions take other forms.
MODELS |= at_opset(
    11, TORCHSCRIPT, "bilinear", "average-pool", "layer-norm", "statistics", "attention-written-out", "lstm"
)
# From opset 23, attention and these norms are single operators.
MODELS |= at_opset(23, DYNAMO, "group-norm", "rms-norm", "attention-causal", "attention-padded", "attention-grouped")
