#!/usr/bin/env python3
"""Times a whole `Trainer.step` that has next to nothing to compute, which bounds what Python adds to a call.

A trainer looks for changes in its module at each call, so the module holds a workload's, which it does not run.
"""

import json
import statistics
import tempfile
import timeit
from pathlib import Path

import gradus
import more_models
import torch
from torch import Tensor, nn

CALLS = 2000
MAX_MICROSECONDS = 10


class Idle(nn.Module):
    def __init__(self, unused: nn.Module | None) -> None:
        super().__init__()
        self.w, self.unused = nn.Parameter(torch.ones(4)), unused

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.w * x - y).square().mean()


def microseconds(trainer: gradus.Trainer, *batch: object) -> float:
    return statistics.median(timeit.repeat(lambda: trainer.step(*batch), number=CALLS, repeat=9)) / CALLS * 1e6


def main() -> int:
    batch = torch.ones(2, 4), torch.zeros(2, 4)
    with tempfile.TemporaryDirectory() as folder:
        trainers = {"an exported graph": gradus.Trainer(gradus.export(Idle(None), batch, folder), threads=1)}
    for name, spec in json.loads(Path(__file__).with_name("workloads.json").read_text()).items():
        trainers[name] = gradus.Trainer(Idle(more_models.build(spec, 1)[0]), threads=1)
    print("| module | PyTorch tensors, us | NumPy arrays, us |\n| --- | --- | --- |")
    worst = 0.0
    for name, trainer in trainers.items():
        times = microseconds(trainer, *batch), microseconds(trainer, *(x.numpy() for x in batch))
        print(f"| {name} | {times[0]:.1f} | {times[1]:.1f} |")
        worst = max(worst, *times)
    return int(worst > MAX_MICROSECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
