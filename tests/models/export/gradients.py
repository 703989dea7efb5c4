"""PyTorch's gradients of a loss, in float64, as the initializers of gradients.onnx."""

from pathlib import Path

import onnx
import torch
from common import main, save_tensor
from onnx import helper, numpy_helper
from torch import nn


def save_gradients(gradients: dict[str, torch.Tensor], folder: Path) -> None:
    tensors = [numpy_helper.from_array(gradient.float().numpy(), name) for name, gradient in gradients.items()]
    onnx.save(helper.make_model(helper.make_graph([], "gradients", [], [], tensors)), folder / "gradients.onnx")


def export_classifier(network: nn.Module, x: torch.Tensor, folder: Path) -> None:
    """The network in training mode, and the gradients of its cross-entropy on the labels 0, 1, 2 and so on."""
    torch.onnx.export(
        network,
        (x,),
        folder / "model.onnx",
        input_names=["x"],
        output_names=["logits"],
        dynamic_axes={"x": {0: "batch"}},
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
        dynamo=False,
    )
    save_tensor(x.numpy(), folder / "x.pb")
    nn.functional.cross_entropy(network.double()(x.double()), torch.arange(len(x))).backward()
    save_gradients({name: parameter.grad for name, parameter in network.named_parameters()}, folder)


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def cnn(folder: Path) -> None:
    torch.manual_seed(0)

    def normalized(inputs: int, outputs: int, kernel: int, **options: int) -> nn.Module:
        norm = nn.BatchNorm2d(outputs)
        nn.init.uniform_(norm.weight, 0.5, 2.0)
        # Without a bias, the next normalisation would cancel the scale, whose gradient would be only rounding.
        nn.init.uniform_(norm.bias, -1.0, 1.0)
        return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, bias=False, **options), norm)

    network = nn.Sequential(
        normalized(3, 16, 7, stride=2, padding=3),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2, padding=1),
        Residual(normalized(16, 16, 3, padding=1), nn.ReLU(), normalized(16, 16, 3, padding=2, dilation=2)),
        Residual(
            normalized(16, 48, 1),
            nn.ReLU6(),
            normalized(48, 48, 3, padding=1, groups=48),
            nn.Hardswish(),
            nn.Conv2d(48, 16, 1),
        ),
        nn.Conv2d(16, 32, 3, stride=2, groups=4),
        nn.GroupNorm(4, 32),
        nn.SiLU(),
        nn.ConvTranspose2d(32, 24, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.AvgPool2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(24, 24, 3, stride=2, groups=24),
        nn.GELU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(24, 10),
    )
    export_classifier(network, torch.randn(4, 3, 61, 48), folder)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(12, 20, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(40, 16, batch_first=True)
        self.head = nn.Linear(16, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.gru(self.lstm(x)[0])[1][0])


def rnn(folder: Path) -> None:
    torch.manual_seed(0)
    export_classifier(Recurrent(), torch.randn(4, 25, 12), folder)


def minilm(folder: Path, source: str) -> None:
    """BERT with the weights of the ONNX file, on the feeds in the folder. The loss is the sum of the sines of its outputs."""
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    network = BertModel(config, add_pooling_layer=False).eval()
    graph = onnx.load(Path(source) / "model.onnx").graph
    weights = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    # The exporter transposed and renamed the matrices of linear layers, but its nodes say whose they are.
    matrices = {
        node.name.strip("/").replace("/", ".").replace("MatMul", "weight"): node.input[1]
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in weights
    }
    network.load_state_dict(
        {name: weights[matrices[name]].T if name in matrices else weights[name] for name in network.state_dict()}
    )
    # PyTorch would give the padding token's row no gradient, which ONNX's Gather knows nothing of.
    network.embeddings.word_embeddings.padding_idx = None
    feeds = {path.stem: torch.tensor(numpy_helper.to_array(onnx.load_tensor(path))) for path in folder.glob("*.pb")}
    network.double()(**feeds).last_hidden_state.sin().sum().backward()
    save_gradients(
        {matrices.get(name, name): p.grad.T if name in matrices else p.grad for name, p in network.named_parameters()},
        folder,
    )


main({"cnn-gradients": cnn, "rnn-gradients": rnn, "minilm-gradients": minilm})
