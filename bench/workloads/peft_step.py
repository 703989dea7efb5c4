"""Takes a LoRA step in PyTorch for each line of input, and prints its loss. Usage: peft_step.py PEFT CHECKPOINT THREADS"""

import json
import sys

import torch
import transformers

sys.path.insert(0, sys.argv[1])
import peft  # noqa: E402

torch.set_num_threads(int(sys.argv[3]))
base = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[2], dtype=torch.float32)
model = peft.get_peft_model(base, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")).train()
optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=1e-4)
for line in sys.stdin:
    ids = torch.tensor([json.loads(line)])
    loss = model(ids, labels=ids, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item(), flush=True)
