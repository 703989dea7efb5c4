"""Seeded small checkpoints of each family, with the logits that transformers gives for them.

Usage: families.py FOLDER LLAMA_CPP TOKENIZER. Each also becomes a GGUF file, by llama.cpp's own converter.
"""

import json
import runpy
import shutil
import sys
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer

OUT, LLAMA_CPP, TOKENIZER = map(Path, sys.argv[1:])
LENGTH = 40
# The greedy text passes the length at which the long rotary scaling starts.
GREEDY = 18
SMALL = dict(
    vocab_size=Tokenizer.from_file(str(TOKENIZER / "tokenizer.json")).get_vocab_size(),
    hidden_size=64,
    intermediate_size=96,
    num_hidden_layers=3,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=256,
    bos_token_id=1,
    eos_token_id=2,
    pad_token_id=0,
)
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32)
YARN = dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=64)
LONG_ROPE = dict(type="longrope", short_factor=[1 + i / 10 for i in range(6)], long_factor=[1.0 + i for i in range(6)])

# name: the family, its settings, and how it is saved. GGUF cannot say all that those without `gguf` do.
CASES = {
    "llama": ("Llama", dict(tie_word_embeddings=True), dict(gguf=True)),
    "llama-biases": ("Llama", dict(attention_bias=True, mlp_bias=True, head_dim=32), dict(gguf=True, shards=True)),
    "llama3": ("Llama", dict(rope_scaling=LLAMA3, rope_theta=5e5), dict(gguf=True, dtype=torch.bfloat16)),
    "llama-linear": ("Llama", dict(rope_scaling=dict(rope_type="linear", factor=4.0)), dict(gguf=True, dtype=torch.float16)),
    "mistral": ("Mistral", dict(sliding_window=7), {}),
    "qwen2": ("Qwen2", dict(rope_scaling=YARN, rope_theta=1e6), dict(gguf=True)),
    "qwen2-windows": ("Qwen2", dict(use_sliding_window=True, sliding_window=9, max_window_layers=1), {}),
    "qwen3": ("Qwen3", dict(head_dim=32, tie_word_embeddings=True), dict(gguf=True)),
    "gemma3": (
        "Gemma3Text",
        dict(
            num_hidden_layers=7,
            head_dim=32,
            query_pre_attn_scalar=32,
            sliding_window=8,
            rope_scaling=dict(rope_type="linear", factor=8.0),
            final_logit_softcapping=6.0,
        ),
        dict(gguf=True),
    ),
    "phi3": ("Phi3", dict(sliding_window=11, original_max_position_embeddings=256), dict(gguf=True)),
    "phi3-long": (
        "Phi3",
        dict(rope_scaling=LONG_ROPE, original_max_position_embeddings=34, partial_rotary_factor=0.75),
        dict(gguf=True),
    ),
    # The K types have blocks of 256.
    "llama-wide": (
        "Llama",
        dict(hidden_size=256, intermediate_size=512, num_hidden_layers=2, tie_word_embeddings=True),
        dict(gguf=True),
    ),
}


def seeded(family: str, settings: dict) -> torch.nn.Module:
    """Every weight is drawn, norms and biases too, so that leaving one out shows."""
    torch.manual_seed(1)
    config = getattr(transformers, f"{family}Config")(**{**SMALL, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for name, weight in model.named_parameters():
        spread = 0.2 if weight.dim() == 1 else 1.5 / weight.shape[1] ** 0.5
        weight.data = torch.randn_like(weight) * spread + (name.endswith("norm.weight") and family != "Gemma3Text")
    return model


def convert(folder: Path) -> None:
    sys.argv = ["convert", str(folder), "--outtype", "f32", "--outfile", str(folder.with_suffix(".gguf"))]
    runpy.run_path(str(LLAMA_CPP / "convert_hf_to_gguf.py"), run_name="__main__")


sys.path[:0] = [str(LLAMA_CPP), str(LLAMA_CPP / "gguf-py")]
from conversion import base, phi  # noqa: E402

# The converter knows a tokenizer by a hash of its results, and these all have SmolLM2's with fewer tokens.
base.TextModel.get_vocab_base_pre = lambda *_: "smollm"
phi.Phi3MiniModel.set_vocab = base.TextModel._set_vocab_gpt2

for name, (family, settings, saving) in CASES.items():
    folder = OUT / name
    model = seeded(family, settings)
    for weight in model.parameters():
        weight.data = weight.data.to(saving.get("dtype", torch.float32))
    model.save_pretrained(folder, max_shard_size="200KB" if saving.get("shards") else "1GB")
    shutil.copytree(TOKENIZER, folder, dirs_exist_ok=True)
    model.float()
    ids = torch.randint(3, SMALL["vocab_size"], (1, LENGTH))
    with torch.no_grad():
        model(ids).logits.numpy().tofile(OUT / f"{name}.logits")
        text = ids[:, :20]
        for _ in range(GREEDY):
            text = torch.cat([text, model(text).logits[:, -1:].argmax(-1)], 1)
    (OUT / f"{name}.json").write_text(json.dumps(dict(ids=ids[0].tolist(), greedy=text[0, 20:].tolist())))
    if saving.get("gguf"):
        convert(folder)
