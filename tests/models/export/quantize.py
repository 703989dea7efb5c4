"""int8 versions of float models, by onnxruntime's quantiser. Each gets a copy of the original's tokenizer or input."""

import shutil
from pathlib import Path

import onnx
from common import main
from onnxruntime import quantization
from onnxruntime.quantization import QuantType


def copy_inputs(source: str, folder: Path) -> None:
    for file in [*Path(source).glob("tokenizer*.json"), *Path(source).glob("*.pb")]:
        shutil.copy(file, folder)


def dynamic(folder: Path, source: str) -> None:
    """The quantiser's defaults, but a model with convolutions has unsigned weights, as those for Transformers.js do."""
    model = onnx.load(Path(source) / "model.onnx")
    has_convolutions = any(node.op_type == "Conv" for node in model.graph.node)
    weight_type = QuantType.QUInt8 if has_convolutions else QuantType.QInt8
    quantization.quantize_dynamic(model, folder / "model.onnx", weight_type=weight_type)
    copy_inputs(source, folder)


class Photographs(quantization.CalibrationDataReader):
    """The saved photographs, as they are and mirrored."""

    def __init__(self, folder: Path) -> None:
        pixels = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "pixels.pb"))
        self.batches = iter([{"pixels": pixels}, {"pixels": pixels[..., ::-1].copy()}])

    def get_next(self) -> dict | None:
        return next(self.batches, None)


def static(folder: Path, source: str) -> None:
    """QDQ, with unsigned activations and a scale for each channel of the signed weights."""
    copy_inputs(source, folder)
    prepared = folder / "prepared.onnx"
    quantization.quant_pre_process(Path(source) / "model.onnx", prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared, folder / "model.onnx", Photographs(folder), per_channel=True, activation_type=QuantType.QUInt8
    )
    prepared.unlink()


main(
    {
        "roberta-int8": dynamic,
        "t5-encoder-int8": dynamic,
        "resnet50-int8": dynamic,
        "detr-int8": dynamic,
        "wav2vec2-int8": dynamic,
        "mobilenetv2-qdq": static,
        "resnet50-qdq": static,
    }
)
