"""Image classifiers, each saved with two photographs as its input."""

from functools import partial
from pathlib import Path

import torch
from common import main, save_tensor
from images import photographs
from torchvision import models


def export(network: torch.nn.Module, folder: Path, dynamo: bool) -> None:
    pixels = photographs()
    if dynamo:
        options = {"dynamic_shapes": ({0: "batch"},), "external_data": False}
    else:
        options = {"dynamic_axes": {"pixels": {0: "batch"}, "logits": {0: "batch"}}, "opset_version": 17}
    path = folder / "model.onnx"
    torch.onnx.export(
        network.eval(), (pixels,), path, input_names=["pixels"], output_names=["logits"], dynamo=dynamo, **options
    )
    save_tensor(pixels.numpy(), folder / "pixels.pb")


def resnet50(folder: Path) -> None:
    import timm

    export(timm.create_model("resnet50.a1_in1k", pretrained=True), folder, dynamo=False)


def mobilenet_v2(folder: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    network = models.mobilenet_v2()
    # With the initial statistics, activations shrink to nothing by the last layer. Measured ones keep them near 1.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
    with torch.no_grad():
        network.train()(photographs())
    export(network, folder, dynamo)


def vit(folder: Path) -> None:
    from transformers import ViTForImageClassification

    export(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"), folder, dynamo=True)


main(
    {
        "resnet50": resnet50,
        "mobilenetv2": partial(mobilenet_v2, dynamo=False),
        "mobilenetv2-dynamo": partial(mobilenet_v2, dynamo=True),
        "vit": vit,
    }
)
