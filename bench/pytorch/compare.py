#!/usr/bin/env python3
"""Runs real models on gpumem and on PyTorch's allocator, and prints Markdown tables.

It needs a GPU with nothing else on it, and gpumem, torch, torchvision and transformers.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ALLOCATORS = {"gpumem": "", "stock": "", "expandable": "expandable_segments:True"}
WORKLOADS = ("gpt2", "llama", "resnet", "server")
MIB = 1 << 20


class Worker:
    """Starts at once, since importing takes long and many can do it side by side."""

    def __init__(self, allocator: str, **environment: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-B", str(Path(__file__).with_name("worker.py")), allocator],
            env={
                **os.environ,
                "PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator],
                "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
                "TRANSFORMERS_VERBOSITY": "error",
                "PYTHONHASHSEED": "0",
                **environment,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"a worker ended with status {self.process.wait()}")
        return json.loads(line)

    def ask(self, *command: object) -> Any:
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        self.process.communicate()


Team = dict[str, Worker]


def ask_all(team: Team, *command: object) -> dict[str, Any]:
    with ThreadPoolExecutor() as threads:
        return dict(zip(team, threads.map(lambda worker: worker.ask(*command), team.values())))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def compare_steps(name: str, team: Team, rounds: int) -> bool:
    """The allocators take turns on one core set, and a ratio is the median over the rounds."""
    steps = ask_all(team, "build", name)["gpumem"]
    ask_all(team, "time_round")
    cores = sorted(os.sched_getaffinity(0))[-4:]
    for worker in team.values():
        for thread in os.listdir(f"/proc/{worker.process.pid}/task"):
            os.sched_setaffinity(int(thread), cores)
    seconds: dict[str, list[float]] = {allocator: [] for allocator in team}
    order = list(team)
    for _ in range(rounds):
        order.append(order.pop(0))
        for allocator in order:
            seconds[allocator].append(team[allocator].ask("time_round"))
    outcomes = ask_all(team, "outcome")
    for allocator, outcome in outcomes.items():
        ratios = [own / stock for own, stock in zip(seconds[allocator], seconds["stock"])]
        row(
            name,
            allocator,
            "same" if outcome["digest"] == outcomes["stock"]["digest"] else "DIFFERENT",
            f"{statistics.median(seconds[allocator]) / steps * 1000:.2f}",
            f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})",
            f"{outcome['allocated'] / MIB:,.0f}",
            f"{outcome['reserved'] / outcome['allocated']:.3f}",
            f"{outcome['reserved'] / outcomes['expandable']['reserved']:.3f}",
        )
    return len({outcome["digest"] for outcome in outcomes.values()}) == 1


def largest_batch(worker: Worker, longest: int, cap: int) -> int:
    fitting, failing = 0, 32
    while worker.ask("fits", failing, longest, cap):
        fitting, failing = failing, 2 * failing
    while failing - fitting > 1:
        batch = (fitting + failing) // 2
        if worker.ask("fits", batch, longest, cap):
            fitting = batch
        else:
            failing = batch
    return fitting


def compare_batches(team: Team, longest: int, cap: int) -> None:
    heading("allocator", f"largest batch under {cap / MIB:,.0f} MiB")
    with ThreadPoolExecutor() as threads:
        batches = threads.map(lambda worker: largest_batch(worker, longest, cap), team.values())
        for allocator, batch in zip(team, batches):
            row(allocator, batch)


def record(worker: Worker, trace: Path) -> bool:
    worker.ask("build", "gpt2")
    worker.ask("time_round")
    allocated = worker.ask("outcome")["allocated"]
    worker.close()
    command = [sys.executable, "-m", "gpumem", "replay", "--backend=cuda", "--json", str(trace)]
    replayed = json.loads(subprocess.check_output(command))["peak_live_bytes"]
    heading("max_memory_allocated", f"live peak of {trace.name}, replayed")
    row(allocated, replayed)
    return bool(allocated == replayed)


def main() -> int:
    parts = (*WORKLOADS, "batch", "trace")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="default to the models and 3 rounds")
    parser.add_argument("--rounds", type=int, help="timed, for each (default: 6)")
    parser.add_argument("--cap-gib", type=float, default=16, help="for batch (default: 16)")
    parser.add_argument("--longest", type=int, default=256, help="for batch (default: 256 tokens)")
    parser.add_argument("--trace", type=Path, default=Path("gpt2.trace"), help="to record to")
    options = parser.parse_args()
    if options.rounds is None:
        options.rounds = len(ALLOCATORS) if options.quick else 6  # each goes first equally often
    if set(options.parts) - set(parts) or options.rounds < 1:
        parser.error(f"the parts are {', '.join(parts)}, and there is at least one round")

    teams = {
        part: {"gpumem": Worker("gpumem", GPUMEM_RECORD=str(options.trace.resolve()))}
        if part == "trace"
        else {allocator: Worker(allocator) for allocator in ALLOCATORS}
        for part in parts
        if part in (options.parts or (WORKLOADS if options.quick else parts))
    }
    for team in teams.values():
        for worker in team.values():
            worker.answer()
    print(next(iter(teams.values()))["gpumem"].ask("describe"))
    if set(teams) & set(WORKLOADS):
        heading(
            "model",
            "allocator",
            "results",
            "ms a step",
            "÷ stock",
            "peak allocated, MiB",
            "peak reserved ÷ that",
            "peak reserved ÷ expandable's",
        )
    sound = True
    for part, team in teams.items():
        if part == "trace":
            sound &= record(team["gpumem"], options.trace)
            continue
        if part == "batch":
            compare_batches(team, options.longest, int(options.cap_gib * 1024 * MIB))
        else:
            sound &= compare_steps(part, team, options.rounds)
        for worker in team.values():
            worker.close()
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
