"""Speech models."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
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


main({"whisper-tiny": whisper, "silero-vad": silero_vad})
