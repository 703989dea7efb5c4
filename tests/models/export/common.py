"""What the export scripts share. Each is run as `python SCRIPT NAME FOLDER [ARGUMENT...]`."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx


def save_tensor(array: np.ndarray, path: Path) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(array), path)


def main(exporters: dict[str, Callable[..., None]]) -> None:
    name, folder, *arguments = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    exporters[name](Path(folder), *arguments)
