"""`python export_torch.py FOLDER torchscript|dynamo` exports each model."""

import sys
from pathlib import Path

import torch
from runs import EXAMPLE, Arrays, sample, save_runs, seed_of
from torch_models import DYNAMO, MODELS, Model


def seed_weights(model: Model, seed: int) -> None:
    """PyTorch starts a norm as the identity, which would hide a lost scale or bias."""
    torch.manual_seed(seed)
    for name, weight in model.state_dict().items():
        if weight.dim() > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif weight.is_floating_point():
            weight.uniform_(*((0.5, 1.5) if name.endswith(("weight", "running_var")) else (-0.5, 0.5)))


def export(model: Model, folder: Path, exporter: str) -> None:
    folder.mkdir(parents=True)
    seed_weights(model.eval(), seed_of(folder.name))
    example = tuple(map(torch.from_numpy, sample(folder.name, model.inputs, EXAMPLE)))
    axes = {
        f"input_{i}": {axis: dim for axis, dim in enumerate(each.dims) if isinstance(dim, str)}
        for i, each in enumerate(model.inputs)
    }
    if exporter == DYNAMO:
        settings = {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),)}
    else:
        settings = {"dynamo": False, "dynamic_axes": axes}
    torch.onnx.export(
        model, example, folder / "model.onnx", input_names=list(axes), opset_version=model.opset, **settings
    )

    def run(feeds: Arrays) -> Arrays:
        result = model(*map(torch.from_numpy, feeds))
        return [each.detach().numpy() for each in (result if isinstance(result, tuple) else [result])]

    save_runs(folder, model.inputs, run)


if __name__ == "__main__":
    folder, exporter = sys.argv[1:]
    for name, model in MODELS.items():
        if model.only in (None, exporter):
            export(model, Path(folder, name), exporter)
