"""Speech models."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
from common import main, save_tensor

WHISPER = "openai/whisper-tiny"


def whisper(folder: Path) -> None:
    """Expects speech.f32, at 16 kHz, in the folder, and saves its log-mel features beside the model."""
    from optimum.exporters.onnx import main_export
    from transformers import WhisperFeatureExtractor

    main_export(WHISPER, folder, task="automatic-speech-recognition-with-past", do_validation=False)
    speech = np.fromfile(folder / "speech.f32", dtype=np.float32)
    features = WhisperFeatureExtractor.from_pretrained(WHISPER)(speech, sampling_rate=16000, return_tensors="np")
    save_tensor(features["input_features"], folder / "features.pb")


def silero_vad(folder: Path) -> None:
    shutil.copy(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")), folder / "model.onnx")


def to_float16(folder: Path, source: str) -> None:
    """By onnxruntime's converter. The inputs and outputs stay float32."""
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    original = onnx.load(Path(source) / "model.onnx")
    float32_only = [*DEFAULT_OP_BLOCK_LIST, "DynamicQuantizeLinear", "DynamicQuantizeLSTM"]
    model = OnnxModel(convert_float_to_float16(original, keep_io_types=True, op_block_list=float32_only))
    # The converter writes a Cast again for each float32 operator that reads the same value.
    nodes = {tuple(node.output): node for node in model.graph().node}
    model.graph().ClearField("node")
    model.graph().node.extend(nodes.values())
    model.save_model_to_file(str(folder / "model.onnx"))
    shutil.copy(Path(source) / "tokenizer.json", folder)


main(
    {
        "whisper-tiny": whisper,
        "silero-vad": silero_vad,
        "kokoro-float16": to_float16,
        "kokoro-int8-float16": to_float16,
    }
)
