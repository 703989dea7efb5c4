"""Small Keras layers and TensorFlow functions. A row gives a function, the layers that it takes first, and its inputs."""

from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers
from runs import Input, floats, integers, padding, uniform


class Model:
    def __init__(self, function: Callable, *arguments: Callable | Input) -> None:
        self.function = function
        self.layers = [each for each in arguments if not isinstance(each, Input)]
        self.inputs = [each for each in arguments if isinstance(each, Input)]

    def apply(self, *inputs: tf.Tensor) -> list[tf.Tensor]:
        return tf.nest.flatten(self.function(*self.layers, *inputs))


def chain(input: Input, *sequence: keras.Layer) -> Model:
    return Model(lambda layer, x: layer(x), keras.Sequential(sequence), input)


def each_of(input: Input, *functions: Callable) -> Model:
    """One output for each function."""
    return Model(lambda *arguments: [function(arguments[-1]) for function in functions], *functions, input)


def resized(method: str) -> Model:
    return each_of(IMAGE, *(layers.Resizing(*size, interpolation=method) for size in [(64, 5), (7, 40)]))


IMAGE = floats("batch", "height", "width", 4)
# Enough channels for the convolutions' fast paths.
FEATURES = floats("batch", "height", "width", 32)
FIXED_IMAGE = floats("batch", 9, 10, 4)
VOLUME = floats("batch", "length", "height", 6, 2)
TOKENS = floats("batch", "length", 16)
IDS = integers(0, 5, "batch", "length")


def valid_transpose(x: tf.Tensor) -> tf.Tensor:
    """The output is larger than the input's windows cover, which tf2onnx writes as a negative pad."""
    filters = tf.reshape(tf.sin(tf.range(108.0)), (3, 3, 3, 4))
    return tf.nn.conv2d_transpose(x, filters, (1, 20, 22, 3), 2, "VALID")


def halve_until_small(x: tf.Tensor) -> list[tf.Tensor]:
    return tf.while_loop(lambda _, y: tf.reduce_max(y) > 1, lambda steps, y: (steps + 1, y / 2), (0, x))


def boxes(corners: tf.Tensor) -> tf.Tensor:
    return tf.concat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)


CONVOLUTIONS = {
    "conv": each_of(
        FEATURES,
        layers.Conv2D(32, 3, padding="same", activation="relu"),
        layers.Conv2D(8, 3, 2, "same"),
        layers.Conv2D(8, (2, 4), padding="same"),
        layers.Conv2D(8, 3, dilation_rate=2),
    ),
    "conv-separable": each_of(
        IMAGE, layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2), layers.SeparableConv2D(6, 5, padding="same")
    ),
    "conv-causal": chain(
        TOKENS, layers.Conv1D(32, 3, padding="causal"), layers.Conv1D(32, 3, padding="causal", dilation_rate=4)
    ),
    "conv-3d": chain(VOLUME, layers.Conv3D(4, 3, (1, 2, 2), "same"), layers.MaxPooling3D(padding="same")),
    "conv-transpose": each_of(IMAGE, layers.Conv2DTranspose(3, 3, 2, "same"), layers.Conv2DTranspose(3, 4, 2)),
    "conv-transpose-fixed": each_of(
        FIXED_IMAGE, layers.Conv2DTranspose(3, 3, 2, "same"), layers.Conv2DTranspose(3, 2, 3)
    ),
    "conv-transpose-valid": Model(valid_transpose, floats(1, 9, 10, 4)),
    "conv-transpose-1d": chain(TOKENS, layers.Conv1DTranspose(8, 8, 4, "same")),
    "mobile-block": chain(
        IMAGE,
        layers.Rescaling(0.5, -1),
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.Conv2D(32, 3, 2, use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(6),
        layers.DepthwiseConv2D(3, padding="same", activation="hard_silu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(5, activation="softmax"),
    ),
    "pooling": each_of(
        IMAGE,
        layers.MaxPooling2D(3, 2, "same"),
        layers.AveragePooling2D(3, 2, "same"),
        layers.AveragePooling2D(2),
        layers.MaxPooling2D(12, 12, "same"),
        layers.GlobalMaxPooling2D(),
    ),
}

IMAGES = {
    "resize-nearest": resized("nearest"),
    "resize-bilinear": resized("bilinear"),
    # TensorFlow rounds bicubic positions to 1/1024 of a pixel, which changes none at these ratios.
    "resize-bicubic": chain(FIXED_IMAGE, layers.Resizing(18, 40, interpolation="bicubic")),
    "resize-version-1": each_of(
        IMAGE,
        lambda x: tf.compat.v1.image.resize_bilinear(x, (40, 7)),
        lambda x: tf.compat.v1.image.resize_bilinear(x, (40, 7), align_corners=True),
        lambda x: tf.compat.v1.image.resize_nearest_neighbor(x, (64, 7)),
    ),
    "upsampling": each_of(
        IMAGE, layers.UpSampling2D((2, 3)), layers.UpSampling2D(interpolation="bilinear"), layers.Cropping2D((1, 2))
    ),
    "depth-to-space": Model(lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2)[:, 1:-1, 1:-1], 2), FEATURES),
    "mirror-pad": Model(
        lambda x: [tf.pad(x, [[0, 0], [1, 1], [0, 1], [0, 0]], mode) for mode in ["REFLECT", "SYMMETRIC"]], IMAGE
    ),
    "crop-and-resize": Model(
        lambda x, corners: tf.image.crop_and_resize(
            x, boxes(corners), tf.zeros(tf.shape(corners)[:1], tf.int32), (4, 5)
        ),
        IMAGE,
        uniform(0, 0.6, "length", 4),
    ),
    "non-maximum-suppression": Model(
        lambda corners, scores: tf.image.non_max_suppression(boxes(corners), scores, 20, 0.4, 0.2),
        uniform(1, 10, "rows", 4),
        uniform(0, 1, "rows"),
    ),
}

SEQUENCES = {
    "norms": each_of(
        TOKENS,
        layers.LayerNormalization(),
        layers.GroupNormalization(4),
        layers.RMSNormalization(),
        layers.UnitNormalization(),
    ),
    "activations": each_of(
        TOKENS,
        *map(layers.Activation, ["elu", "selu", "silu", "softplus", "softsign", "mish", "hard_sigmoid", "log_softmax"]),
        layers.PReLU(shared_axes=[1]),
        lambda x: keras.activations.gelu(x, approximate=True),
    ),
    "attention-causal": Model(
        lambda attend, x: attend(x, x, use_causal_mask=True), layers.MultiHeadAttention(2, 8), TOKENS
    ),
    "attention-padded": Model(
        lambda attend, x, padded: attend(x, x, attention_mask=~padded[:, None]),
        layers.MultiHeadAttention(2, 8),
        TOKENS,
        padding(),
    ),
    "attention-additive": Model(lambda attend, x: attend([x, x]), layers.AdditiveAttention(), TOKENS),
    "lstm": each_of(TOKENS, layers.LSTM(12, return_sequences=True, return_state=True)),
    "lstm-bidirectional": chain(TOKENS, layers.Bidirectional(layers.LSTM(12))),
    "lstm-masked": chain(IDS, layers.Embedding(5, 8, mask_zero=True), layers.LSTM(12, return_sequences=True)),
    "gru": each_of(TOKENS, layers.GRU(12, return_sequences=True), layers.GRU(12, reset_after=False, go_backwards=True)),
    "rnn": chain(TOKENS, layers.Masking(), layers.SimpleRNN(12)),
    "masked-average": chain(
        IDS, layers.Embedding(5, 8, mask_zero=True), layers.GlobalAveragePooling1D(), layers.Dense(3)
    ),
    "stft": Model(lambda x: tf.abs(tf.signal.stft(x, 64, 16)) / 8, floats(2, 400)),
}

INDEXING = {
    "slices": Model(
        lambda x: [x[:, ::-1, 1:-2:3], x[..., None, -1], tf.roll(x, 3, 1), tf.tile(x, [1, 2, 1, 2])], IMAGE
    ),
    "gather": Model(
        lambda x, ids: [tf.gather(x, ids, batch_dims=1), tf.gather_nd(x[0], ids[:, :2]), tf.one_hot(ids, 4)],
        TOKENS,
        IDS,
    ),
    "scatter": Model(
        lambda x, ids: [
            tf.tensor_scatter_nd_update(x[0], [[3], [0]], x[-1, 1:3]),
            tf.math.unsorted_segment_sum(x[0], ids[0], 6),
        ],
        TOKENS,
        IDS,
    ),
    "select-by-value": Model(
        lambda x: [tf.boolean_mask(x, x[..., 0] > 0.5), tf.where(x > 0.5), tf.argmax(x, 1), *tf.math.top_k(x, 3)],
        TOKENS,
    ),
    "scans": Model(
        lambda x: [
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.linalg.band_part(x, 2, 1),
            tf.reduce_logsumexp(x, 1),
        ],
        TOKENS,
    ),
    "integer-arithmetic": Model(
        lambda a: [abs(a) // 3, abs(a) % 4, tf.unique(a[0]).y], integers(-20, 20, "batch", "length")
    ),
    "while-loop": Model(halve_until_small, TOKENS),
    "condition": Model(lambda x: tf.cond(tf.reduce_min(x) < 0, lambda: x[:, 1:] * 2, lambda: x - 1), TOKENS),
}

MODELS = CONVOLUTIONS | IMAGES | SEQUENCES | INDEXING
