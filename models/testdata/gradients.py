"""Records torch's loss and gradients for each tiny model, in gradients.json.

A gradient is kept as its norm and a few projections onto vectors of random signs. The
root mean square of two gradients' differences in those estimates their distance.
"""

import json
import math
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

from fixture import HERE, load

PROJECTIONS = 6
IGNORED = -100
BALANCED = {"mixtral", "qwen3-moe"}
BALANCE_WEIGHT = 0.5


def summary(gradient):
    values = gradient.double().flatten().numpy()
    bits = (np.arange(len(values), dtype=np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(factor)
    signs = [1 - 2.0 * (bits >> np.uint64(63 - i) & np.uint64(1)) for i in range(PROJECTIONS)]
    return [float(f"{v:.7g}") for v in [np.linalg.norm(values), *(s @ values for s in signs)]]


def tensors_in(folder):
    return {name: t for file in sorted(Path(folder).glob("*.safetensors")) for name, t in load_file(file).items()}


def as_in_files(model, folder):
    """Returns the gradients under the checkpoint's names and shapes, by saving them as weights."""
    with torch.no_grad():
        for buffer in model.buffers():
            if buffer.is_floating_point():
                buffer.fill_(math.nan)
        for parameter in model.parameters():
            parameter.copy_(torch.full_like(parameter, math.nan) if parameter.grad is None else parameter.grad)
    for original in (True, False):
        with tempfile.TemporaryDirectory() as saved:
            model.save_pretrained(saved, save_original_format=original)
            gradients = {name: t.clone() for name, t in tensors_in(saved).items()}
        if gradients.keys() == tensors_in(folder).keys():
            return {name: g for name, g in sorted(gradients.items()) if not g.isnan().all()}
    raise SystemExit(f"{folder}: no way of saving gives its names")


def record(folder):
    """Takes two sequences, of which some targets are ignored."""
    expected = json.loads((folder / "expected.json").read_text())
    sequences = [expected["prompt_ids"] + expected["greedy_ids"][:8], expected["greedy_ids"][8:19]]
    targets = [t for ids in sequences for t in [IGNORED] * 2 + ids[3:] + [IGNORED]]
    model, balanced = load(folder), folder.name in BALANCED
    extra = {"output_router_logits": True} if balanced else {}
    outputs = [model(torch.tensor([ids]), use_cache=False, **extra) for ids in sequences]
    loss = torch.nn.functional.cross_entropy(torch.cat([o.logits[0] for o in outputs]), torch.tensor(targets))
    if balanced:
        logits = tuple(torch.cat(layer) for layer in zip(*(o.router_logits for o in outputs)))
        loss = loss + BALANCE_WEIGHT * load_balancing_loss_func(logits, logits[0].shape[1], model.config.num_experts_per_tok)
    loss.backward()
    head = {"sequences": sequences, "targets": targets, "balance": BALANCE_WEIGHT * balanced, "loss": float(f"{loss.item():.8g}")}
    lines = (f"  {json.dumps(name)}: {compact(summary(g))}" for name, g in as_in_files(model, folder).items())
    return compact(head)[:-1] + ',"gradients":{\n' + ",\n".join(lines) + "\n}}"


def compact(value):
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    names = sorted(f.parent.name for f in HERE.glob("*/logits.npy")) + ["../../examples/gemma2/testdata"]
    (HERE / "gradients.json").write_text("{\n" + ",\n".join(f'"{name}": {record(HERE / name)}' for name in names) + "\n}\n")
