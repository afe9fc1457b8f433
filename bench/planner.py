"""Calibrates this machine, and prints the planner's predictions beside measurements as a Markdown table.

Needs Linux, and GNU time for the CPU or nvidia-smi for a GPU.
"""
import argparse
import json
import pathlib
import subprocess
import tempfile

SHAPES = pathlib.Path(__file__).resolve().parent / "shapes"
FP8, INT8 = "--quant-weights fp8 --quant-activations fp8", "--quant-weights int8"
# A shape, the prompt and output tokens, the ranks, and formats.
CASES = {
    "cpu": [("smollm2-135m", 512, 32, 1, ""), ("smollm2-135m", 512, 32, 1, INT8), ("llama-3.2-1b", 512, 16, 1, ""),
            ("llama-3.2-1b", 512, 16, 1, INT8), ("smollm2-135m", 512, 32, 2, "")],
    "cuda": [(shape, *tokens, 1, "") for shape in ("llama-3.2-1b", "llama-3.1-8b") for tokens in ((2048, 16), (16, 128))]
    + [("llama-3.1-8b", 2048, 16, 1, FP8)],
}


def with_peak(command, device):
    """What the command prints, and the most MiB that it held."""
    if device == "cpu":
        run = subprocess.run(["/usr/bin/time", "-f", "%M", *command], check=True, capture_output=True, text=True)
        return run.stdout, int(run.stderr.split()[-1]) / 1024
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=20"]
    with tempfile.TemporaryFile("w+") as samples, subprocess.Popen(query, stdout=samples) as watcher:
        try:
            output = subprocess.check_output(command, text=True)
        finally:
            watcher.terminate()
            watcher.wait()
        samples.seek(0)
        return output, max(map(int, samples.read().split()))


def cell(predicted, measured):
    digits = 0 if measured >= 100 else 1 if measured >= 10 else 2
    return f"{predicted:,.{digits}f} / {measured:,.{digits}f}, {predicted / measured - 1:+.1%}".replace("-", "−")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=CASES)
    parser.add_argument("--weft", default="weft", help="the weft binary")
    parser.add_argument("--profiles", type=pathlib.Path, help="a folder to keep the calibrated profiles in")
    args = parser.parse_args()
    device = ["--device", args.device]
    _, idle = with_peak([args.weft, "bench", "allreduce", "--bytes", "64", "--runs", "20000", *device], args.device)
    print(f"An idle mesh holds {idle:.0f} MiB.\n\n| shape | tokens | flags | prefill, ms | decode, ms a token | memory, MiB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        profiles = {}
        for shape, prompt, output, ranks, formats in CASES[args.device]:
            if ranks not in profiles:
                profiles[ranks] = (args.profiles or pathlib.Path(scratch)) / f"{args.device}-{ranks}.json"
                subprocess.check_call([args.weft, "plan", "--calibrate", "--mesh", str(ranks), "--output", profiles[ranks], *device])
            named = formats.split() + (["--mesh", str(ranks)] if ranks > 1 else [])
            flags = [SHAPES / shape, "--prompt-tokens", str(prompt), "--max-tokens", str(output), "--json", *named]
            plan = json.loads(subprocess.check_output([args.weft, "plan", "--profile", profiles[ranks], *flags]))
            speeds, peak = with_peak([args.weft, "bench", "generate", "--random-weights", *flags, *device], args.device)
            speeds, held = json.loads(speeds), ranks * (plan["bytes_per_rank"] - plan["memory"]["heap"]) / 2**20
            cells = [cell(1e3 * plan["prefill_s"], 1e3 * prompt / speeds["prefill_tokens_per_s"]),
                     cell(1e3 * plan["decode_s_per_token"], 1e3 / speeds["decode_tokens_per_s"]), cell(held, peak - idle)]
            print(f"| {shape} | {prompt:,} + {output} | {' '.join(named)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
