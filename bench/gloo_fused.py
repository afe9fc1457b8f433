"""Sum, residual, RMSNorm, FP8 and gather in torch, on 2 processes with Gloo. Prints the median µs, eager and compiled."""
import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist


def normalise(x, residual, weight):
    residual = x + residual
    y = torch.nn.functional.rms_norm(residual, weight.shape, weight, 1e-5)
    scales = (y.abs().amax(-1, keepdim=True) / 448).clamp(min=1e-8)
    return (y / scales).to(torch.float8_e4m3fn), scales, residual


def median_us(rank, rows, width, stage):
    own = slice(rank * rows // 2, (rank + 1) * rows // 2)
    term, x = torch.randn(rows, width, generator=torch.Generator().manual_seed(0)), torch.empty(rows, width)
    residual, weight = term[own].clone(), torch.ones(width)
    codes, scales, times = torch.empty(rows, width, dtype=torch.uint8), torch.empty(rows, 1), []
    for _ in range(12):
        x.copy_(term)
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(x)  # which Gloo's reduce-scatter is, after a copy
        own_codes, own_scales, _ = stage(x[own], residual, weight)
        dist.all_gather_into_tensor(codes, own_codes.view(torch.uint8))
        dist.all_gather_into_tensor(scales, own_scales)
        times.append(time.perf_counter() - start)
    want = torch.nn.functional.rms_norm(term, weight.shape)
    assert (codes.view(torch.float8_e4m3fn).float() * scales - want).norm() < 0.04 * want.norm()
    slowest = torch.tensor(times[2:])
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return 1e6 * statistics.median(slowest.tolist())


def rank_main(rank, meeting, rows, width):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method="file://" + meeting, rank=rank, world_size=2)
    figures = [median_us(rank, rows, width, stage) for stage in (normalise, torch.compile(normalise))]
    if rank == 0:
        print(*figures)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank_main, (os.path.join(folder, "meeting"), int(sys.argv[1]), int(sys.argv[2])), nprocs=2)
