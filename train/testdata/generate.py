"""Writes rows.jsonl, and torch.json: what torch reports as it trains the tiny Llama on them. Run it in this folder."""
import json
import random

import torch
import transformers

random.seed(1)
# The row of one token has nothing to predict, and the third step has only two rows.
rows = [[random.randrange(300) for _ in range(n)] for n in (31, 5, 1, 18, 2, 40, 9, 23, 12, 27)]
with open("rows.jsonl", "w") as f:
    f.writelines(json.dumps({"input_ids": ids}) + "\n" for ids in rows)

model = transformers.AutoModelForCausalLM.from_pretrained("../../models/testdata/llama", dtype=torch.float32)
adam = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.1)
schedule = transformers.get_cosine_schedule_with_warmup(adam, 2, 7)


def mean_loss(batch):
    batch = [torch.tensor(ids) for ids in batch]
    logits = torch.cat([model(ids[None]).logits[0, :-1] for ids in batch])
    return torch.nn.functional.cross_entropy(logits, torch.cat([ids[1:] for ids in batch]))


steps = []
for step in range(7):
    loss = mean_loss(rows[step % 3 * 4:][:4])
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    steps.append({"step": step + 1, "loss": loss.item(), "grad_norm": norm.item(), "lr": schedule.get_last_lr()[0]})
    adam.step()
    adam.zero_grad()
    schedule.step()
steps[-1]["eval_loss"] = mean_loss(rows).item()
with open("torch.json", "w") as f:
    f.write("[\n" + ",\n".join(map(json.dumps, steps)) + "\n]\n")
