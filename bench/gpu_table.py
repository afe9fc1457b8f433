"""Measures weft on a GPU beside its peers and the card's copy bandwidth, and prints a JSON object for each figure.

weft's side is the benchmarks in internal/device/cuda/table_test.go, and the peers'
is gpu_peers.py. Needs Go, Python 3.11, torch, transformers and 70 GB on the card. Ranks share
one card, so no figure says anything about NVLink.
"""
import argparse
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile

import gpu_turns

BENCH = pathlib.Path(__file__).resolve().parent
PACKAGE = BENCH.parent / "internal/device/cuda"
SMALL, LARGE, MIXTURE = "llama-3.2-1b", "llama-3.1-8b", "qwen3-30b-a3b"
FORMATS = [("none", "none"), *((f, a) for f in ("fp8", "int8", "mxfp4") for a in ("none", f)), ("int4", "none")]


def model(shape, phase, weights="none", activations="none", ranks=1):
    return f"Generate/{shape},{weights},{activations},{ranks}/{phase}"


def streamed_bytes(shape):
    """The bf16 weights that a decode step reads."""
    c = json.loads((BENCH / "shapes" / shape / "config.json").read_text())
    hidden = c["hidden_size"]
    kv = hidden * c["num_key_value_heads"] // c["num_attention_heads"]
    return 2 * hidden * (c["num_hidden_layers"] * (2 * hidden + 2 * kv + 3 * c["intermediate_size"]) + c["vocab_size"])


# A row yields its figures: what each is, its value, its unit and perhaps its target,
# which is the most for a time and otherwise the least. get(benchmark, unit) is a result.


def share_of_limit(get, moved_bytes, microseconds):
    return 100 * moved_bytes / (1e3 * get("Peer/copy", "GB/s") * microseconds)


def decode(shape, target):
    def row(get):
        ours, theirs = get(model(shape, "decode")), get(f"Peer/{shape}", "decode")
        yield "weft", ours, "tokens/s", target
        yield "compiled transformers", theirs, "tokens/s"
        yield "weft / transformers", ours / theirs, "×"
        yield "weft / copy limit", share_of_limit(get, streamed_bytes(shape), 1e6 / ours), "%"

    return row


def against_bf16(what, benchmark, target, get):
    yield what, get(benchmark), "tokens/s"
    yield f"{what} / bf16, batch 1, one rank", get(benchmark) / get(model(LARGE, "decode")), "×", target


def prefill(shape):
    def row(get):
        ours, theirs = get(model(shape, "prefill")), get(f"Peer/{shape}", "prefill")
        yield "weft", ours, "tokens/s"
        yield "transformers", theirs, "tokens/s"
        yield "weft / transformers", ours / theirs, "×", 1
        if shape == LARGE:
            fp8 = get(model(shape, "prefill", "fp8", "fp8"))
            yield "weft in FP8", fp8, "tokens/s"
            yield "weft in FP8 / transformers", fp8 / theirs, "×", 1.3
            yield "weft in FP8 / weft", fp8 / ours, "×"

    return row


def sampling(get):
    for phase, size, target in [("decode", 1, 0.95), ("batch", 32, 0.9)]:
        for how in ("temperature", "top-k", "top-p"):
            yield f"{how} / greedy, batch {size}", get(model(LARGE, f"{phase},{how}")) / get(model(LARGE, phase)), "×", target


def experts(get):
    for phase, target in [("decode", 200), ("prefill", 35000)]:
        ours, theirs = get(model(MIXTURE, phase)), get(f"Peer/{MIXTURE}", phase)
        yield f"{phase}, weft", ours, "tokens/s", target
        yield f"{phase}, transformers", theirs, "tokens/s"
        yield f"{phase}, weft / transformers", ours / theirs, "×"


def shared_card(get):
    for ranks, target in [(2, 0.85), (4, 0.75)]:
        yield from against_bf16(f"{ranks} ranks", model(LARGE, "decode", ranks=ranks), target, get)


def norm(get):
    ours, theirs = get("FusedNorm/1,ordinary,fused", "us"), get("Peer/norm", "us")
    yield "weft", ours, "µs"
    yield "torch.compile", theirs, "µs"
    yield "weft's speed / torch.compile's", theirs / ours, "×", 1
    yield "weft / copy limit", share_of_limit(get, 7 * 8192 * 8192, ours), "%", 85


def fused(get):
    # Bytes read and written for each value, by all 4 ranks: 12 to stage three
    # quarters of the input, 8 to sum it, 4 for the residual, and 8 to gather the codes.
    for where, moved, target in [("ordinary", 32, 1.5), ("in-heap", 20, None)]:
        together, apart = (get(f"FusedNorm/4,{where},{how}", "us") for how in ("fused", "separate"))
        yield f"{where} input, fused", together, "µs"
        yield f"{where} input, separate", apart, "µs"
        yield f"{where} input, fused speed / separate", apart / together, "×", target
        yield f"{where} input, fused / copy limit", share_of_limit(get, moved * 8192 * 7168, together), "%"


def small_all_reduce(get):
    for ranks, target in [(2, 5), (4, 6), (8, 7)]:
        yield f"{ranks} ranks", get(f"AllReduce/{16 << 10},{ranks}", "us"), "µs", target


def large_all_reduce(get):
    # In units of the message, over all W ranks, two-shot reads and writes 2(W−1) to
    # stage, W+2 to sum and 2(W−1) to gather. Two ranks run one-shot, which moves
    # more, but are held to the same count. The cache holds some of the staged bytes,
    # so a share can pass 100%.
    for ranks in (2, 4, 8):
        time = get(f"AllReduce/{32 << 20},{ranks}", "us")
        yield f"{ranks} ranks", time, "µs"
        yield f"{ranks} ranks / copy limit", share_of_limit(get, (5 * ranks - 2) * 32 << 20, time), "%", 80
        yield f"{ranks} ranks / copy limit, counting only inputs and outputs", share_of_limit(get, 2 * ranks * 32 << 20, time), "%"


def formats(shape):
    def row(get):
        for weights, activations in FORMATS:
            what = f"weights {weights}, activations {activations}".replace("none", "bf16")
            for phase in ("decode", "prefill"):
                yield f"{what}, {phase}", get(model(shape, phase, weights, activations)), "tokens/s"
            yield f"{what}, memory with 8,192 tokens of cache", get(model(shape, "prefill", weights, activations), "MiB"), "MiB"

    return row


ROWS = {
    "copy": lambda get: [("bytes read and written", get("Peer/copy", "GB/s"), "GB/s")],
    "decode-1b": decode(SMALL, 750),
    "decode-8b": decode(LARGE, 160),
    "fp8-weights": lambda get: against_bf16("FP8 weights", model(LARGE, "decode", "fp8"), 1.6, get),
    "batch-32": lambda get: against_bf16("batch 32", model(LARGE, "batch"), 20, get),
    "prefill-1b": prefill(SMALL),
    "prefill-8b": prefill(LARGE),
    "sampling": sampling,
    "experts": experts,
    "shared-card": shared_card,
    "norm": norm,
    "fused": fused,
    "allreduce-16KiB": small_all_reduce,
    "allreduce-32MiB": large_all_reduce,
    "formats-1b": formats(SMALL),
    "formats-8b": formats(LARGE),
}


def benchmarks_of(rows):
    names = set()
    for row in rows:
        list(ROWS[row](lambda name, unit=None: names.add(name) or 1))
    return sorted(names)


def stages(names):
    """The benchmarks that fit the card together. Either side's mixture fills it."""
    ours, theirs = ([n for n in names if MIXTURE in n and n.startswith("Peer/") == peer] for peer in (False, True))
    return filter(None, [[n for n in names if MIXTURE not in n], ours, theirs])


def start(names, binary, runs):
    """A worker for each peer, and two for weft, between which its models and meshes are dealt."""
    peers = [n.removeprefix("Peer/") for n in names if n.startswith("Peer/")]
    workers = [gpu_turns.Worker([sys.executable, "gpu_peers.py", str(runs), job if job in ("copy", "norm") else f"shapes/{job}"], BENCH, True)
               for job in peers]
    jobs = {}
    for name in names:
        if not name.startswith("Peer/"):
            parts = f"Benchmark{name}".split("/")
            jobs.setdefault(tuple(parts[:2]), []).append("/".join(f"^{re.escape(part)}$" for part in parts))
    for share in filter(None, (list(jobs.values())[i::2] for i in range(2))):
        command = [binary, "-turns", "-test.run=^$", f"-test.benchtime={runs}x", "-test.bench=" + "|".join(sum(share, []))]
        workers.append(gpu_turns.Worker(command, PACKAGE, False))
    return workers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs, of which the median is taken")
    parser.add_argument("--binary", help="the result of go test -c ./internal/device/cuda, for a machine without Go")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}: use {', '.join(ROWS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    rows = list(dict.fromkeys(["copy", *(args.rows or ROWS)]))
    os.environ["WEFT_TEST"] = "gpu"
    card = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True).splitlines()[0]
    with tempfile.TemporaryDirectory() as folder:
        binary = os.path.abspath(args.binary or f"{folder}/cuda.test")
        if not args.binary:
            subprocess.run(["go", "test", "-c", "-o", binary], cwd=PACKAGE, check=True)
        runs = [gpu_turns.run(start(stage, binary, args.runs)) for stage in stages(benchmarks_of(rows))]
    results = {re.sub(r"-\d+$", "", name): figures for found, _ in runs for name, figures in found.items()}  # Go appends the number of cores
    succeeded = all(ok for _, ok in runs)

    for row in rows:
        try:
            for what, value, unit, *target in ROWS[row](lambda name, unit="tokens/s": results[name][unit]):
                figure = {"row": row, "figure": what, "value": value and round(value, 3), "unit": unit, "card": card}
                if any(target):
                    figure.update(target=target[0], met=value <= target[0] if unit == "µs" else value >= target[0])
                print(json.dumps(figure, ensure_ascii=False))
        except KeyError as missing:
            print(f"row {row} lacks {missing}", file=sys.stderr)
            succeeded = False
    sys.exit(not succeeded)


if __name__ == "__main__":
    main()
