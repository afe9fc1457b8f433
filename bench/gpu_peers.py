"""The peers' side of gpu_table.py, which runs it: gpu_peers.py RUNS copy|norm|SHAPE.

It takes its turn on the card as gpu_turns.py describes.
"""
import contextlib
import statistics
import sys
import types

import torch


@contextlib.contextmanager
def turn():
    torch.cuda.synchronize()
    print("ready", flush=True)
    input()
    yield
    print("done", flush=True)
    input()


def microseconds(call, runs):
    """The median time of a call, as one of 40 in a row."""
    times = []
    for _ in range(runs + 1):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(40):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / 40)
    return statistics.median(times[1:])


def copy(runs):
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    with turn():
        return {"GB/s": 2e-3 * source.nbytes / microseconds(lambda: target.copy_(source), runs)}


def add_norm_quantize(x, residual, weight):
    total = x + residual
    wide = total.float()
    y = (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5) * weight).to(x.dtype).float()
    scale = (y.abs().amax(-1, keepdim=True) / 448).clamp(min=1e-8)
    return (y / scale).to(torch.float8_e4m3fn), scale, total


def norm(runs):
    inputs = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in [(8192, 8192), (8192, 8192), (8192,)]]
    plain = torch.compile(add_norm_quantize)
    plain(*inputs)
    with turn():
        tuned = torch.compile(add_norm_quantize, mode="max-autotune-no-cudagraphs")  # which needs the card to itself
        return {"us": min(microseconds(lambda: call(*inputs), runs) for call in (plain, tuned))}


def generate(runs, shape):
    import gpu_generate  # transformers takes seconds to import

    model = gpu_generate.random_model(shape)
    sizes = types.SimpleNamespace(prompt_tokens=8192 if gpu_generate.has_experts(model.config) else 2048, context=16, max_tokens=64)
    gpu_generate.peer(sizes, model)
    with turn():
        prefill, decode = map(statistics.median, zip(*(gpu_generate.peer(sizes, model) for _ in range(runs))))
    return {"prefill": prefill, "decode": decode}


def main():
    runs, job = int(sys.argv[1]), sys.argv[2]
    with torch.no_grad():
        figures = {"copy": copy, "norm": norm}.get(job, lambda runs: generate(runs, job))(runs)
    print(f"BenchmarkPeer/{job.rsplit('/')[-1]}", runs, *(f"{value} {unit}" for unit, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
