"""Runs benchmarks that prepare side by side on one GPU, and are timed one by one.

A worker prints "ready" before it times something and "done" after, and each time
waits for a line. It prints its results as Go benchmarks do.
"""
import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time


class Worker:
    """A process. If it is not pausable, no turn begins while it prepares.

    Ranks that were paused while they queued a collective would leave a kernel spinning.
    """

    def __init__(self, command, folder, pausable):
        self.command, self.pausable, self.state = command, pausable, "preparing"
        self.process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0)
        self.mebibytes = None

    def report_to(self, events):
        for line in self.process.stdout:
            events.put((self, line.strip()))
        events.put((self, "ended"))

    def proceed(self, state):
        self.state = state
        print(file=self.process.stdin, flush=True)

    def send(self, number):
        """Signals it and its children, such as a compiler's."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def weigh(self):
        """Notes its device memory, unless a container hides its process id from the driver."""
        rows = subprocess.check_output(["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"], text=True)
        found = re.search(rf"^{self.process.pid}, (\d+)$", rows, re.MULTILINE)
        self.mebibytes = found and int(found[1])


def run(workers):
    """Returns each benchmark's figures by unit, and whether every worker succeeded."""
    events, results = queue.Queue(), {}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no worker stays paused
    for worker in workers:
        threading.Thread(target=worker.report_to, args=(events,), daemon=True).start()

    def those(state):
        return [w for w in workers if w.state == state]

    def listen():
        worker, line = events.get()
        if line in ("ready", "done", "ended"):
            worker.state = line
        elif result := re.match(r"Benchmark(\S+)\s+\d+\s+(.+)", line):
            words = result[2].split()
            results[result[1]] = dict(zip(words[1::2], map(float, words[::2])), MiB=worker.mebibytes)
            print(line, file=sys.stderr)
        elif not re.match(r"$|PASS|goos|goarch|pkg|cpu", line):
            print(line, file=sys.stderr)

    def take_turns():
        paused = those("preparing")
        for worker in paused:
            worker.send(signal.SIGSTOP)
        time.sleep(0.1 if paused else 0)  # for the work that they had queued
        for worker in those("ready"):
            worker.proceed("timing")
            while worker.state == "timing":
                listen()
            worker.weigh()
        for worker in those("done"):
            worker.proceed("preparing")
        for worker in paused:
            worker.send(signal.SIGCONT)

    try:
        while len(those("ended")) < len(workers):
            if those("ready") and all(w.pausable for w in those("preparing")):
                take_turns()
            else:
                listen()
        return results, all(w.process.wait() == 0 for w in workers)
    finally:
        for worker in workers:
            if worker.process.returncode is None:
                worker.send(signal.SIGKILL)
