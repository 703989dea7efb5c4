"""Does in PyTorch what cases.json asks, in float64, and writes the answers to expected.json."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.optim import lr_scheduler as schedules


def read(spec):
    dtype = torch.float64 if spec["dtype"].startswith("float") else torch.int64
    return torch.tensor(spec["data"], dtype=dtype).reshape(spec["shape"])


def write(tensor):
    return {"shape": list(tensor.shape), "data": tensor.flatten().tolist()}


def dense(params, x):
    w1, b1, w2 = params
    return torch.tanh(x @ w1 + b1) @ w2


def convolutional(params, x):
    w1, b1, w2, scale, shift, w3, w4 = params
    x = F.max_pool2d(F.relu(F.conv2d(x, w1, b1, padding=1)), 3, 2, 1)
    y = F.relu(F.batch_norm(F.conv2d(x, w2, padding=1), None, None, scale, shift, training=True))
    return F.max_pool2d(x + F.conv2d(y, w3, padding=1, groups=16), 2).mean((2, 3)) @ w4


SCHEDULES = {
    "constant": lambda optimizer: schedules.ConstantLR(optimizer, 1),
    "linear": lambda optimizer: schedules.LinearLR(optimizer, 1, 0.1, 5),
    "step": lambda optimizer: schedules.StepLR(optimizer, 3, 0.5),
    "warm cosine": lambda optimizer: schedules.SequentialLR(
        optimizer, [schedules.LinearLR(optimizer, 1 / 3, 1, 2), schedules.CosineAnnealingLR(optimizer, 6)], [3]
    ),
}


def train(case):
    params = [read(param).requires_grad_() for param in case["params"]]
    options = case["options"]
    decay = options.get("weightDecay")
    groups = [
        {"params": [param]} | ({} if decay is None else {"weight_decay": decay if decays else 0})
        for param, decays in zip(params, case["decays"])
    ]
    if case["optimizer"] == "sgd":
        optimizer = torch.optim.SGD(groups, case["rate"], options.get("momentum", 0), nesterov=options.get("nesterov", False))
    else:
        betas = (options.get("beta1", 0.9), options.get("beta2", 0.999))
        optimizer = torch.optim.AdamW(groups, case["rate"], betas, options.get("epsilon", 1e-8))
    schedule = SCHEDULES[case["schedule"]](optimizer)
    losses, norms = [], []
    for x, labels in case["batches"]:
        optimizer.zero_grad()
        loss = F.cross_entropy(globals()[case["network"]](params, read(x)), read(labels))
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(params, options.get("clipNorm", float("inf"))).item())
        torch.nn.utils.clip_grad_value_(params, options.get("clipValue", float("inf")))
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return {"losses": losses, "norms": norms, "params": [write(param) for param in params]}


def cross_entropy(x, targets, reduction, ignoreIndex=-100, labelSmoothing=0, weights=None):
    targets = targets.movedim(-1, 1) if targets.is_floating_point() else targets
    weights = weights and torch.tensor(weights, dtype=x.dtype)
    return F.cross_entropy(
        x.movedim(-1, 1), targets, weights, ignore_index=ignoreIndex, reduction=reduction, label_smoothing=labelSmoothing
    )


LOSSES = {
    "crossEntropy": cross_entropy,
    "binaryCrossEntropy": F.binary_cross_entropy_with_logits,
    "meanSquaredError": F.mse_loss,
    "meanAbsoluteError": F.l1_loss,
    "huber": F.huber_loss,
}


def lose(case):
    x = read(case["x"]).requires_grad_()
    loss = LOSSES[case["loss"]](x, read(case["targets"]), **case["options"])
    loss.sum().backward()
    return [write(loss), write(x.grad)]


cases = json.loads(Path("cases.json").read_text())
answers = {"runs": [train(case) for case in cases["runs"]], "losses": [lose(case) for case in cases["losses"]]}
Path("expected.json").write_text(json.dumps(answers))
