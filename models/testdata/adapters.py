"""Makes PEFT adapters for some tiny models, with PEFT's last logits, loss and gradients for each."""

import json

import torch
from peft import LoraConfig, get_peft_model

from fixture import HERE, load
from gradients import compact, summary

ADAPTERS = {
    "llama": dict(target_modules="all-linear", r=2, lora_alpha=3),
    "gpt2": dict(target_modules=["c_attn", "mlp.c_proj"], r=2, lora_alpha=4, fan_in_fan_out=True),
    "phi3": dict(target_modules=r".*\.(qkv|gate_up)_proj", r=2, lora_alpha=2, use_rslora=True),
    "qwen3": dict(
        target_modules=["q_proj", "v_proj", "up_proj"], r=2, lora_alpha=4, layers_to_transform=[1], lora_dropout=0.1,
        rank_pattern={"v_proj": 3}, alpha_pattern={"1.mlp.up_proj": 1, "up_proj": 9},
    ),
    "deepseek-v3": dict(target_modules=["q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "o_proj"], r=2, lora_alpha=2),
    "gemma3": dict(target_modules=r".*language_model.*\.0\..*k_proj", r=2, lora_alpha=2),
}

for name, settings in ADAPTERS.items():
    torch.manual_seed(0)
    folder, cases = HERE / "adapters" / name, json.loads((HERE / "gradients.json").read_text())[name]
    model = get_peft_model(load(HERE / name), LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **settings)).eval()
    trained = {key.replace(".default", ""): p for key, p in model.named_parameters() if p.requires_grad}
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(compact(config | {"base_model_name_or_path": f"testdata/{name}"}) + "\n")
    logits = [model(input_ids=torch.tensor([ids]), use_cache=False).logits[0] for ids in cases["sequences"]]
    loss = torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(cases["targets"]))
    loss.backward()
    answers = {
        "sequences": cases["sequences"], "targets": cases["targets"], "loss": loss.item(),
        "logits": [round(v, 6) for v in logits[0][-1].tolist()], "gradients": {key: summary(p.grad) for key, p in trained.items()},
    }
    (folder / "expected.json").write_text(compact(answers) + "\n")
