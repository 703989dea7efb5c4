"""`python export_tensorflow.py FOLDER` converts each model with tf2onnx, at its default opset."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from runs import EXAMPLE, Arrays, sample, save_runs, seed_of
from tensorflow_models import MODELS, Model


def seed_weights(model: Model, seed: int) -> None:
    """Keras starts a bias at zero and a norm as the identity, which would hide the loss of either."""
    random = np.random.default_rng(seed)
    for weight in (weight for layer in model.layers if isinstance(layer, keras.Layer) for weight in layer.weights):
        if weight.ndim > 1:
            weight.assign(random.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))
        else:
            limits = (0.5, 1.5) if weight.name in ("gamma", "scale", "moving_variance") else (-0.5, 0.5)
            weight.assign(random.uniform(*limits, weight.shape))


def export(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True)
    signature = [
        tf.TensorSpec([None if isinstance(dim, str) else dim for dim in each.dims], example.dtype, f"input_{i}")
        for i, (each, example) in enumerate(zip(model.inputs, sample(folder.name, model.inputs, EXAMPLE)))
    ]
    function = tf.function(model.apply, input_signature=signature)
    # Tracing builds the layers, which have no weights until then.
    function.get_concrete_function()
    seed_weights(model, seed_of(folder.name))
    tf2onnx.convert.from_function(function, signature, output_path=str(folder / "model.onnx"))

    def run(feeds: Arrays) -> Arrays:
        return [each.numpy() for each in function(*feeds)]

    save_runs(folder, model.inputs, run)


if __name__ == "__main__":
    for name, model in MODELS.items():
        export(model, Path(sys.argv[1], name))
