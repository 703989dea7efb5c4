"""`python export_sklearn.py FOLDER` fits each estimator to seeded rows, and converts it with skl2onnx."""

import sys
from pathlib import Path

import numpy as np
import onnx
from runs import Arrays, Run, noise, save_runs, seed_of
from scipy.sparse import issparse
from skl2onnx import to_onnx
from sklearn_models import MODELS, Model

TRAINING = Run({"rows": 150}, noise)


def targets_for(model: Model, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A noisy linear function of the rows, or noise alone for rows of text."""
    count = model.targets if model.classes is None else len(model.classes)
    scores = random.standard_normal((len(rows), count))
    if rows.dtype != object:
        scores += np.nan_to_num(rows - np.nanmean(rows, 0)) @ random.standard_normal((rows.shape[1], count))
    return scores.squeeze() if model.classes is None else model.classes[scores.argmax(1)]


def as_declared(result: np.ndarray, output: onnx.ValueInfoProto) -> np.ndarray:
    """scikit-learn's results may be sparse, float64 or flat where the graph's are dense, float32 or a column."""
    declared = output.type.tensor_type
    dense = result.toarray() if issparse(result) else result
    shaped = dense.reshape(len(dense), -1) if len(declared.shape.dim) == 2 else dense
    return shaped.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))


def export(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True)
    # An estimator with no `random_state` draws from NumPy's global generator.
    np.random.seed(seed_of(folder.name))
    random = np.random.default_rng([seed_of(folder.name), len(model.input.dims), 1])
    rows = model.input.sample(TRAINING, random)
    model.estimator.fit(rows, targets_for(model, rows, random))
    proto = to_onnx(model.estimator, rows[:1], options=model.options or None, target_opset={"": 21, "ai.onnx.ml": 3})
    onnx.save(proto, folder / "model.onnx")

    def run(feeds: Arrays) -> Arrays:
        outputs = zip(model.methods, proto.graph.output, strict=True)
        return [as_declared(getattr(model.estimator, method)(*feeds), output) for method, output in outputs]

    save_runs(folder, [model.input], run)


if __name__ == "__main__":
    for name, model in MODELS.items():
        export(model, Path(sys.argv[1], name))
