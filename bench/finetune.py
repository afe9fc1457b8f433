"""Fine-tunes a model with weft and with torch on the same rows, and compares their losses and speeds.

    go build -o weft ./cmd/weft && python bench/finetune.py --weft ./weft --steps 100 --mesh 3

The rows are this repository's manual, in pieces of --tokens. transformers, or PEFT with --lora-rank, then loads
what weft saved, and must find the loss on the first rows that weft reported. It fails if a loss is more than --tolerance off.
With --lora-rank the two draw different first values, so only their first losses are compared.
"""
import argparse
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
for name, default in dict(weft="weft", model="HuggingFaceTB/SmolLM2-135M-Instruct", mesh="1", steps=100, batch=2, tokens=256, lr=1e-4,
                          lora_rank=0, tolerance=1e-3).items():
    parser.add_argument("--" + name.replace("_", "-"), default=default, type=type(default), help=f"default: {default}")
args = parser.parse_args()

manual = "\n".join(page.read_text() for page in sorted((pathlib.Path(__file__).parent.parent / "docs").glob("*.md")))
ids = transformers.AutoTokenizer.from_pretrained(args.model)(manual, verbose=False).input_ids
size = args.batch * args.tokens
batches = torch.tensor(ids[:len(ids) // size * size]).view(-1, args.batch, args.tokens)


def load(name):
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def with_weft(folder):
    for name, rows in ("rows", batches.flatten(0, 1)), ("first", batches[0]):
        (folder / name).write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows.tolist()))
    flags = dict(data=folder / "rows", eval_data=folder / "first", output=folder / "tuned", shuffle="false", json="true",
                 **{key: getattr(args, key) for key in ("mesh", "steps", "batch", "lr", "lora_rank")})
    command = [args.weft, "train", args.model] + [f"--{key.replace('_', '-')}={value}" for key, value in flags.items()]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def with_torch():
    model = load(args.model)
    if args.lora_rank:
        model = peft.get_peft_model(model, peft.LoraConfig(r=args.lora_rank, lora_alpha=2 * args.lora_rank, target_modules="all-linear"))
    trained = [p for p in model.parameters() if p.requires_grad]
    adam = torch.optim.AdamW(trained, lr=args.lr, weight_decay=0, fused=True)
    for step in range(args.steps):
        start, batch = time.perf_counter(), batches[step % len(batches)]
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        adam.step()
        adam.zero_grad()
        yield {"loss": loss.item(), "tokens_per_s": size / (time.perf_counter() - start)}


if args.lora_rank:
    import peft
with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    ours, tuned = with_weft(pathlib.Path(folder)), folder + "/tuned"
    saved = peft.PeftModel.from_pretrained(load(args.model), tuned) if args.lora_rank else load(tuned)
    loaded = saved(batches[0], labels=batches[0]).loss.item()
    del saved
theirs = list(with_torch())

print("step      weft     torch")
for step, (a, b) in enumerate(zip(ours, theirs, strict=True), 1):
    print(f"{step:4} {a['loss']:9.5f} {b['loss']:9.5f}")
apart = max(abs(a["loss"] - b["loss"]) for a, b in zip(ours[:1] if args.lora_rank else ours, theirs))
speeds = [statistics.median(s["tokens_per_s"] for s in steps[1:] or steps) for steps in (ours, theirs)]
print(f"the losses are at most {apart:.2g} apart")
print(f"the saved model's loss is {loaded:.5f} in transformers, and {ours[-1]['eval_loss']:.5f} in weft")
print(f"tokens/s, as the median after the first step: weft {speeds[0]:.0f}, torch {speeds[1]:.0f}, {speeds[0] / speeds[1]:.2f} x")
sys.exit(not (apart <= args.tolerance and abs(loaded - ours[-1]["eval_loss"]) <= args.tolerance))
