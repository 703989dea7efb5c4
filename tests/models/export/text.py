"""Text encoders and decoders."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx
from common import main

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def with_optimum(repo: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repo, folder, task=task, do_validation=False)


def distilbert_dynamo(folder: Path) -> None:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(DISTILBERT)
    tokenizer.save_pretrained(folder)
    sample = tokenizer(["A fine film.", "It was much too long for me."], padding=True, return_tensors="pt")
    network = AutoModelForSequenceClassification.from_pretrained(DISTILBERT).eval()
    axes = {0: "batch", 1: "length"}
    # The exporter's default is kept: the weights go to a second file, as external data.
    torch.onnx.export(
        network,
        (sample["input_ids"], sample["attention_mask"]),
        folder / "model.onnx",
        output_names=["logits"],
        dynamic_shapes=(axes, axes),
        dynamo=True,
    )


def fused_minilm(folder: Path, source: str, float16: bool) -> None:
    """MiniLM after onnxruntime's transformer optimiser, which brings in the com.microsoft operators."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimised = optimize_model(str(Path(source) / "model.onnx"), num_heads=12, hidden_size=384, opt_level=0)
    if float16:
        optimised.convert_float_to_float16(keep_io_types=True)
    optimised.save_model_to_file(str(folder / "model.onnx"))
    for file in Path(source).glob("tokenizer*.json"):
        shutil.copy(file, folder)


def smollm2_q4(folder: Path) -> None:
    """The builder's own output asks for int8 activations. A second graph on the same weights asks for float."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-m", SMOLLM2, "-p", "int4", "-e", "cpu", "-o", str(folder), "-c", scratch]
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *options]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
    (folder / "model.onnx").rename(folder / "model_int8_activations.onnx")
    model = onnx.load(folder / "model_int8_activations.onnx", load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    onnx.save(model, folder / "model.onnx")


main(
    {
        "distilbert": partial(with_optimum, DISTILBERT, "text-classification"),
        "distilbert-dynamo": distilbert_dynamo,
        "gpt2": partial(with_optimum, "openai-community/gpt2", "text-generation-with-past"),
        "minilm-fused": partial(fused_minilm, float16=False),
        "minilm-float16": partial(fused_minilm, float16=True),
        "smollm2-q4": smollm2_q4,
    }
)
