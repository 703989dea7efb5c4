"""Checks exported models with onnx.checker and onnxruntime: check_exports.py CASES EXPORTS

EXPORTS holds SUITE.CASE.VARIANT.onnx for cases under CASES. Whatever accepts the original must accept the export, and
if onnxruntime gives the recorded outputs for the original, it must for the export. Faults go to EXPORTS/faults.json.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

ort.set_default_logger_severity(4)


def load(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def run(path, case):
    def tensors(kind, ports):
        files = (case / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(len(ports)))
        return {port.name: numpy_helper.to_array(onnx.load_tensor(file)) for port, file in zip(ports, files)}

    session = load(path)
    expected = tensors("output", session.get_outputs())
    for actual, wanted in zip(session.run(None, tensors("input", session.get_inputs())), expected.values()):
        if wanted.dtype.kind == "f":
            tolerance = 1e-2 if wanted.dtype == np.float16 else 1e-3
            np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, wanted)


CHECKS = {
    "checker": lambda path, case: onnx.checker.check_model(onnx.load(path), full_check=True),
    "load": lambda path, case: load(path),
    "run": run,
}


@cache
def fault(check, path, case):
    try:
        CHECKS[check](path, case)
    except Exception as error:
        return str(error)[:300]
    return None


cases, exports = map(Path, sys.argv[1:])
faults = []
for export in sorted(exports.glob("*.onnx")):
    case = cases.joinpath(*export.name.split(".")[:2])
    for check in CHECKS:
        if fault(check, export, case) and not fault(check, case / "model.onnx", case):
            faults.append(f"{export.name}: {check}: {fault(check, export, case)}")
            break
(exports / "faults.json").write_text(json.dumps(faults, indent=1))
