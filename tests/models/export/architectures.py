"""The benchmark's further float models. A model that reads no text is saved with its input."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
import vae
from common import main, save_tensor
from images import photographs

TOKENS = {0: "batch", 1: "length"}
IMAGES = {0: "batch", 2: "height", 3: "width"}


def export(network: torch.nn.Module, feeds: dict, axes: dict[int, str], outputs: list[str], folder: Path) -> None:
    torch.onnx.export(
        network.eval(),
        tuple(feeds.values()),
        folder / "model.onnx",
        input_names=list(feeds),
        output_names=outputs,
        dynamic_axes=dict.fromkeys(feeds, axes),
        opset_version=17,
        dynamo=False,
    )


def export_with_input(
    network: torch.nn.Module, x: torch.Tensor, axes: dict[int, str], outputs: list[str], folder: Path
) -> None:
    export(network, {"x": x}, axes, outputs, folder)
    save_tensor(x.numpy(), folder / "x.pb")


class Outputs(torch.nn.Module):
    """A network of transformers, with only the named outputs."""

    def __init__(self, network: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.network(*inputs)
        return tuple(results[name] for name in self.names)


def export_encoder(network: torch.nn.Module, folder: Path) -> None:
    # Some padding, so that the trace keeps the mask.
    feeds = {"input_ids": torch.full((2, 16), 100), "attention_mask": torch.ones(2, 16, dtype=torch.int64).tril(8)}
    outputs = ["last_hidden_state"]
    export(Outputs(network, outputs), feeds, TOKENS, outputs, folder)


def pretrained_encoder(kind: str, repo: str, folder: Path) -> None:
    transformers.AutoTokenizer.from_pretrained(repo).save_pretrained(folder)
    export_encoder(getattr(transformers, kind).from_pretrained(repo, attn_implementation="eager"), folder)


def deberta(folder: Path, tokenizer_folder: str) -> None:
    """DeBERTa-v3-xsmall. Its weights are seeded, so any tokenizer with a smaller vocabulary will do."""
    config = transformers.DebertaV2Config(
        hidden_size=384,
        num_hidden_layers=12,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    )
    export_encoder(transformers.DebertaV2Model(config), folder)
    for file in Path(tokenizer_folder).glob("tokenizer*.json"):
        shutil.copy(file, folder)


def detr(folder: Path) -> None:
    network = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    outputs = ["logits", "pred_boxes"]
    export_with_input(Outputs(network, outputs), photographs(320)[:1], IMAGES, outputs, folder)


def segformer(folder: Path) -> None:
    """SegFormer-B0, for ADE20K's classes."""
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))
    export_with_input(Outputs(network, ["logits"]), photographs(512)[:1], IMAGES, ["logits"], folder)


def wav2vec2(folder: Path) -> None:
    """Expects speech.f32, at 16 kHz, in the folder. The input is two seconds of it."""
    speech = torch.from_numpy(np.fromfile(folder / "speech.f32", dtype=np.float32)[None, 8000:40000])
    network = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h", attn_implementation="eager")
    # Otherwise the file would compute this weight from its norm, and the quantiser would leave it as float.
    torch.nn.utils.parametrize.remove_parametrizations(network.wav2vec2.encoder.pos_conv_embed.conv, "weight")
    normalized = (speech - speech.mean()) / speech.std()
    export_with_input(Outputs(network, ["logits"]), normalized, TOKENS, ["logits"], folder)


def vae_decoder(folder: Path) -> None:
    export_with_input(vae.decoder(), torch.randn(1, 4, 8, 8), IMAGES, ["image"], folder)


def lstm(folder: Path) -> None:
    network = torch.nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
    export_with_input(network, torch.randn(1, 128, 256), {1: "length"}, ["y", "hidden", "cell"], folder)


torch.manual_seed(0)
main(
    {
        "bert": partial(pretrained_encoder, "BertModel", "google-bert/bert-base-uncased"),
        "roberta": partial(pretrained_encoder, "RobertaModel", "FacebookAI/roberta-base"),
        "t5-encoder": partial(pretrained_encoder, "T5EncoderModel", "google-t5/t5-small"),
        "deberta": deberta,
        "detr": detr,
        "segformer": segformer,
        "wav2vec2": wav2vec2,
        "vae-decoder": vae_decoder,
        "lstm": lstm,
    }
)
