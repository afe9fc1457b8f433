"""Times weft serve beside llama.cpp's llama-server, on the CPU, with weft bench serve as the clients of both.

Both serve SmolLM2-135M-Instruct in bf16 on loopback, one at a time. Needs what llama_peer.py does, and a
llama-server built on this machine:

    cmake -S llama.cpp -B build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON && cmake --build build --target llama-server
"""
import argparse
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time

import huggingface_hub
import llama_peer
import side_by_side

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as s:
        s.bind((HOST, 0))
        return s.getsockname()[1]


def ready(port):
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def measure(args, command):
    """Starts a server, and returns what weft bench serve reports of it."""
    port, key = free_port(), os.urandom(16).hex()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen([*map(str, command), "--host", HOST, "--port", str(port), "--api-key", key], stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 300
            while not ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            load = ["--clients", args.clients, "--requests", args.requests, "--prompt-tokens", args.prompt_tokens, "--max-tokens", args.max_tokens]
            report = json.loads(subprocess.check_output([args.weft, "bench", "serve", f"http://{HOST}:{port}", "--api-key", key, "--json", *map(str, load)]))
        finally:
            server.terminate()
    if report["output_tokens"] != args.requests * args.max_tokens:
        sys.exit(f"{command[0]} gave {report['output_tokens']} tokens, not {args.requests * args.max_tokens}")
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", default="weft", help="the weft binary")
    parser.add_argument("--llama-server", default="llama-server", help="llama.cpp's")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=32)
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", help="a folder that keeps llama.cpp's file between runs")
    args = parser.parse_args()
    folder = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*config.json", "special_tokens_map.json", "tokenizer.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        os.makedirs(args.cache or scratch, exist_ok=True)
        gguf = os.path.join(args.cache or scratch, "smollm2-135m-instruct.gguf")
        if not os.path.exists(gguf):
            llama_peer.write_smollm(gguf, folder)
        context = args.prompt_tokens + args.max_tokens + 1
        llama = [args.llama_server, "--model", gguf, "--threads", args.threads, "--parallel", args.clients, "--ctx-size", args.clients * context, "--cache-ram", 0]
        commands = {
            "weft": [args.weft, "serve", folder, "--threads", args.threads, "--max-batch", args.clients],
            "llama-server": [*llama, "--flash-attn", "off"],
            "llama-server, flash": [*llama, "--flash-attn", "on"],
        }
        results = side_by_side.in_turn({name: lambda command=command: measure(args, command) for name, command in commands.items()}, args.rounds)

    def median(name, figure):
        return statistics.median(figure(report) for report in results[name])

    def rate(report):
        return report["output_tokens_per_s"]

    print(f"{args.clients} clients, {args.prompt_tokens} tokens in and {args.max_tokens} out: output tokens/s, median (lowest to highest) of {args.rounds}")
    for name, reports in results.items():
        latencies = ", ".join(f"{what} {p} {median(name, lambda report: report[key][p]):.0f} ms"
                              for what, key in (("first token", "first_token_ms"), ("gap", "gap_ms")) for p in ("p50", "p99"))
        print(f"  {name:<20} {side_by_side.spread([*map(rate, reports)]):<26} weft / this = {median('weft', rate) / median(name, rate):.2f}; {latencies}")


if __name__ == "__main__":
    main()
