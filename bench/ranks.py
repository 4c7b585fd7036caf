#!/usr/bin/env python3
"""Races two ranks of one thread against one process of two, checks three ranks' losses, and models larger jobs."""

import argparse
import json
import math
import os
import re
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from contestants import HERE, Gradus, export

LOOPBACK = dict(line.split("=") for line in (HERE.parent / "test/Inputs/loopback.env").read_text().split())
MODELLED_RANKS = (8, 64, 512)
# The latency in seconds, and the bytes a second.
NETWORKS = {"25 Gb/s, 20 us": (20e-6, 25e9 / 8), "200 Gb/s, 2 us": (2e-6, 200e9 / 8)}


@dataclass
class Exchange:
    """One bucket of a profiled step. Its times count computation only."""

    is_gather: bool
    size: int
    started_s: float
    needed_s: float = 0

    def seconds(self, ranks: int, latency_s: float, rate: float) -> float:
        """By recursive doubling; for a sum also by halving and doubling, whichever is faster."""
        rounds = math.ceil(math.log2(ranks))
        if self.is_gather:
            return rounds * latency_s + (ranks - 1) * self.size / rate
        halving = 2 * rounds * latency_s + 2 * (ranks - 1) / ranks * self.size / rate
        return min(halving, rounds * (latency_s + self.size / rate))


def on_ranks(gradus: Gradus, ranks: int) -> Gradus:
    return Gradus(gradus.tools, gradus.spec, gradus.precision, gradus.folder, ("mpirun", "-n", str(ranks)))


def step_s(gradus: Gradus, threads: int, steps: int) -> float:
    return gradus.median_step_s(gradus.train(steps, 2, f"--threads={threads}")[0])


def profile(gradus: Gradus) -> tuple[float, list[Exchange]]:
    """The computation and the exchanges of a rank that has a whole batch of the workload."""
    path = Path(gradus.folder, "trace.json")
    flags = ("--threads=1", f"--batch-size={2 * gradus.spec['batch']}", f"--profile={path}")
    on_ranks(gradus, 2).train(8, 8, *flags)
    clock_s = 0.0
    exchanges: dict[str, Exchange] = {}
    for event in json.loads(path.read_text())["traceEvents"]:
        found = re.fullmatch(r"(start|finish) all-(\w+) (\d+) of (\d+) bytes", event["name"])
        if not found:
            clock_s += event.get("dur", 0) / 1e6
        elif found[1] == "start":
            exchanges[found[3]] = Exchange(found[2] == "gather", int(found[4]), clock_s)
        else:
            exchanges[found[3]].needed_s = clock_s
    return clock_s, list(exchanges.values())


def waiting_s(exchanges: list[Exchange], ranks: int, latency_s: float, rate: float) -> float:
    """The network carries one bucket at a time, and computation goes on until it needs one that has not arrived."""
    events = [(e.started_s, False, n) for n, e in enumerate(exchanges)]
    events += [(e.needed_s, True, n) for n, e in enumerate(exchanges)]
    waited = free = 0.0
    arrivals: dict[int, float] = {}
    for at, is_needed, number in sorted(events):
        if is_needed:
            waited = max(waited, arrivals[number] - at)
        else:
            free = arrivals[number] = max(free, at + waited) + exchanges[number].seconds(ranks, latency_s, rate)
    return waited


def race(name: str, gradus: Gradus, rounds: int, steps: int) -> None:
    pairs = [(step_s(gradus, 2, steps), step_s(on_ranks(gradus, 2), 1, steps)) for _ in range(rounds)]
    threads_s, ranks_s = (statistics.median(times) for times in zip(*pairs, strict=True))
    alone, shared = (run.train(5, 1)[0] for run in (gradus, on_ranks(gradus, 3)))
    error = max(abs(b["loss"] / a["loss"] - 1) for a, b in zip(alone, shared, strict=True))
    print(
        f"{name}: two threads {1e3 * threads_s:.2f} ms, two ranks {1e3 * ranks_s:.2f} ms ({threads_s / ranks_s:.0%}); "
        f"three ranks' losses are within {error:.1e}"
    )


def model(name: str, gradus: Gradus) -> None:
    compute_s, exchanges = profile(gradus)
    print(f"{name}: computes for {1e3 * compute_s:.1f} ms, and sends {sum(e.size for e in exchanges)} bytes ", end="")
    print(f"in {len(exchanges)} buckets. Modelled milliseconds a step at {MODELLED_RANKS} ranks:")
    for network, figures in NETWORKS.items():
        times = (compute_s + waiting_s(exchanges, ranks, *figures) for ranks in MODELLED_RANKS)
        print(f"  {network}:", *(f"{1e3 * seconds:.1f}" for seconds in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of gradus-train")
    parser.add_argument("--only", nargs="+", default=["resnet", "gpt"], metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=5, help="of the race; 0 leaves it out")
    parser.add_argument("--steps", type=int, default=40, help="in each round")
    args = parser.parse_args()
    os.environ.update(LOOPBACK)
    workloads = json.loads((HERE / "workloads.json").read_text())
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            export(workloads[name], folder)
            gradus = Gradus(args.bin, workloads[name], "fp32", folder)
            if args.rounds:
                race(name, gradus, args.rounds, args.steps)
            model(name, gradus)


if __name__ == "__main__":
    main()
