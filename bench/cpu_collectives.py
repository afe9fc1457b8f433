"""Times collectives between 2 processes: weft, MPI, torch with Gloo, and a bare sum in shared memory, in turn.

Needs a C compiler, Open MPI, MPICH and torch. Prints one JSON object for each figure.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

import side_by_side

HERE = os.path.dirname(os.path.abspath(__file__))
SIZES = [64, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20]
ALGORITHMS = ["one-shot", "two-shot", "ring", "line"]
DEBIAN = [["Open MPI", "mpicc.openmpi", "mpirun.openmpi"], ["MPICH", "mpicc.mpich", "mpiexec.mpich"]]
ENVIRONMENT = os.environ | dict(OMPI_CC="cc", MPICH_CC="cc", OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def output(*command):
    return subprocess.check_output([str(word) for word in command], env=ENVIRONMENT, text=True)


def build(compiler, source, program):
    output(compiler, "-O3", "-march=native", os.path.join(HERE, source), "-o", program)
    return program


def weft(args, *flags):
    return json.loads(output(args.weft, "launch", "-n", 2, "--", args.weft, "bench", *flags, "--json"))


def report(row, results):
    for who, values in results.items():
        print(json.dumps(dict(row=row, who=who, unit="µs", value=statistics.median(values), values=values)), flush=True)


def all_reduce(args, scratch):
    floor, peers = build("cc", "shared_sum.c", os.path.join(scratch, "sum")), {}
    for i, (name, compiler, launcher) in enumerate(args.mpi or DEBIAN):
        peers[name] = [launcher, "--bind-to", "core", "-n", 2, build(compiler, "mpi_allreduce.c", os.path.join(scratch, f"mpi{i}"))]
    ways = {f"weft, {name}": ["--algorithm", name] for name in ALGORITHMS} | {"weft": [], "weft, in-heap": ["--in-heap"]}
    for size in args.bytes:
        runners = {name: lambda flags=flags: weft(args, "allreduce", "--bytes", size, *flags)["median_us"] for name, flags in ways.items()}
        runners["bare sum"] = lambda: float(output(floor, size).split()[-1])
        calls = min(max((128 << 20) // size, 10), 2000)  # as many as weft times
        runners |= {name: lambda command=command: json.loads(output(*command, size, calls))["median_us"] for name, command in peers.items()}
        report(f"allreduce-{size}", side_by_side.in_turn(runners, args.rounds))


def fused(args, _):
    results = side_by_side.in_turn({
        "weft": lambda: weft(args, "fused", "--shape", "4096x4096", "--quant-activations", "fp8"),
        "torch": lambda: [float(v) for v in output(sys.executable, os.path.join(HERE, "gloo_fused.py"), 4096, 4096).split()],
    }, min(args.rounds, 3))
    eager, compiled = zip(*results["torch"])
    report("fused", {"weft": [r["median_us"] for r in results["weft"]], "weft, separate calls": [r["separate_us"] for r in results["weft"]],
                     "torch, Gloo": eager, "torch compiled, Gloo": compiled})


def main():
    rows = {"allreduce": all_reduce, "fused": fused}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", choices=rows, help="(default: both)")
    parser.add_argument("--weft", default="weft", help="the weft binary")
    parser.add_argument("--mpi", nargs=3, action="append", metavar=("NAME", "MPICC", "LAUNCHER"), help="a peer (default: Debian's two)")
    parser.add_argument("--bytes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for row in [args.row] if args.row else rows:
            rows[row](args, scratch)


if __name__ == "__main__":
    main()
