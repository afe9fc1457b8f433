"""Times weft beside compiled transformers on a GPU, with random bf16 weights of one shape.

With --accuracy it first saves the model, and compares both programs' bf16
logits with transformers' float32 ones. Needs torch and transformers.
"""
import copy
import os
import subprocess
import tempfile
import time

import numpy as np
import torch
import transformers

import side_by_side


def accuracy(args, model):
    ids = torch.randint(model.config.vocab_size, (1, 256), device="cuda")
    exact = copy.deepcopy(model).float()(ids).logits[0].double().cpu().numpy()

    def report(name, logits):
        print(f"  {name:<32} {np.linalg.norm(logits - exact) / np.linalg.norm(exact):.3g}")

    print("distance from transformers' float32 logits:")
    report("transformers, bf16", model(ids).logits[0].float().cpu().numpy())
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        path = os.path.join(folder, "logits.npy")
        for dtype, mesh in [("bf16", "1"), ("bf16", "2"), ("bf16", "4"), ("bf16", "2x2"), ("f32", "1")]:
            subprocess.run([args.weft, "run", folder, "--device", "cuda", "--dtype", dtype, "--mesh", mesh, "--max-tokens", "1", "--context", "512",
                            "--ids", ",".join(map(str, ids[0].tolist())), "--logits", path], check=True, stdout=subprocess.DEVNULL)
            report(f"weft, {dtype}, mesh {mesh}", np.load(path))


def timed(run):
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def peer(args, model):
    """Eager prefill, and decode compiled with a static cache, less the time of its prefill."""
    prompt = torch.randint(model.config.vocab_size, (1, args.prompt_tokens), device="cuda")

    def generate(tokens):
        return timed(lambda: model.generate(prompt[:, :args.context], max_new_tokens=tokens, min_new_tokens=tokens,
                                            do_sample=False, cache_implementation="static", pad_token_id=0))

    for _ in range(2):
        prefill = args.prompt_tokens / timed(lambda: model(prompt, logits_to_keep=1))
        decode = (args.max_tokens - 1) / (generate(args.max_tokens) - generate(1))
    return prefill, decode


def has_experts(config):
    return hasattr(config, "num_experts_per_tok")


def random_model(shape):
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(shape)
    fastest = {"experts_implementation": "grouped_mm"} if has_experts(config) else {}
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, **fastest).eval()


def main():
    parser = side_by_side.arguments(__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.set_defaults(prompt_tokens=2048, max_tokens=256)
    args = parser.parse_args()
    print(torch.cuda.get_device_name(), "torch", torch.__version__, "transformers", transformers.__version__)
    model = random_model(args.shape)
    with torch.no_grad():
        if args.accuracy:
            accuracy(args, model)
        side_by_side.race(args, {
            "weft": lambda: side_by_side.weft(args, "--device", "cuda"),
            "transformers": lambda: peer(args, model),
        })


if __name__ == "__main__":
    main()
