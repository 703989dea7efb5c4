"""PEFT as an oracle for adapters.

Usage: peft_oracle.py PEFT_FOLDER train FAMILIES OUT NAME...   writes, for each checkpoint, an adapter with its loss and gradients
       peft_oracle.py PEFT_FOLDER logits CHECKPOINT ADAPTER OUT writes the logits with that adapter
The tokens are those that families.py wrote beside the checkpoint.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

sys.path.insert(0, sys.argv[1])
import peft  # noqa: E402


def read(checkpoint: Path) -> tuple[torch.nn.Module, torch.Tensor]:
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32, attn_implementation="eager")
    return model, torch.tensor([json.loads(checkpoint.with_suffix(".json").read_text())["ids"]])


def plain(tensor: torch.Tensor) -> dict:
    return dict(dtype="float32", shape=list(tensor.shape), data=tensor.flatten().tolist())


def train(checkpoint: Path, out: Path) -> None:
    torch.manual_seed(2)
    base, ids = read(checkpoint)
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear", task_type="CAUSAL_LM"))
    trained = {name.replace(".default", ""): weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), lr=0.01)
    for _ in range(3):
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(out)
    result = model(ids, labels=ids)
    result.loss.backward()
    params = {name: plain(weight) for name, weight in trained.items()}
    gradients = {name: plain(weight.grad) for name, weight in trained.items()}
    expected = dict(params=params, gradients=gradients, loss=plain(result.loss), logits=plain(result.logits))
    (out / "expected.json").write_text(json.dumps(expected))


if sys.argv[2] == "train":
    families, out = map(Path, sys.argv[3:5])
    for name in sys.argv[5:]:
        train(families / name, out / name)
else:
    checkpoint, adapter, out = map(Path, sys.argv[3:])
    base, ids = read(checkpoint)
    out.write_text(json.dumps(plain(peft.PeftModel.from_pretrained(base, adapter)(ids).logits)))
