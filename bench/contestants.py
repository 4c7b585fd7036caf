"""Runs one contestant on one workload, in a process of its own."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import timing
from timing import Spec

HERE = Path(__file__).resolve().parent
ENVS = Path(os.environ.get("GRADUS_PEERS", Path.home() / ".cache/gradus-peers"))
PACKAGES = {"torch": ["python=3.13", "pytorch-cpu=2.14.1"], "jax": ["python=3.11", "jaxlib=0.10.2=cpu*", "jax=0.10.2"]}
# Without these glibc returns large blocks to the kernel at every step, which slows the peers unfairly.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
OPTIMIZER_FLAGS = {
    "sgd": [],
    "momentum": [f"--momentum={timing.MOMENTUM}"],
    "nesterov": [f"--momentum={timing.MOMENTUM}", "--nesterov"],
    "adam": ["--optimizer=adam"],
    "adamw": ["--optimizer=adamw", f"--weight-decay={timing.WEIGHT_DECAY}"],
    "adagrad": ["--optimizer=adagrad"],
}
OPENING_STEPS = 12
WARM_STARTS = 5


class NoVersion(Exception):
    """A peer has no version of the workload."""


@dataclass
class Result:
    losses: list[float]
    first_step_s: float
    step_s: float
    peak_mb: float
    cold_s: float | None = None  # the first step with an empty kernel cache


@dataclass
class Finished:
    out: str
    err: str
    wall_s: float
    cpu_s: float
    peak_mb: float


def python(name: str, spec: Spec) -> str:
    if timing.on_gpu(spec):
        return sys.executable
    path = ENVS / name / "bin/python"
    if not path.exists():
        create = ["micromamba", "create", "-qy", "-p", str(ENVS / name), "-c", "conda-forge"]
        subprocess.run([*create, *PACKAGES[name], "safetensors", "numpy"], check=True)
    return str(path)


def execute(command: list[str], **environment: str) -> Finished:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, env=os.environ | ALLOCATOR | environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if status:
            raise RuntimeError((err.read().strip().splitlines() or [f"wait status {status}"])[-1][:200])
        return Finished(out.read(), err.read(), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def export(spec: Spec, folder: str) -> None:
    execute([python("torch", spec), "-B", str(HERE / "torch_peer.py"), json.dumps(spec), "export", folder])


def run_peer(peer: str, spec: Spec, precision: str, folder: str) -> Result:
    name, last = ("jax", folder) if peer == "jax" else ("torch", peer)
    command = [python(name, spec), "-B", str(HERE / f"{name}_peer.py"), json.dumps(spec), precision, last]
    start = time.time()
    finished = execute(command)
    report = json.loads(finished.out.splitlines()[-1])
    if "lacks" in report:
        raise NoVersion(report["lacks"])
    return Result(report["losses"], report["first_step_at"] - start, report["step_s"], finished.peak_mb)


@dataclass
class Gradus:
    """The tools in `tools`, on the workload that `export` left in `folder`."""

    tools: Path
    spec: Spec
    precision: str
    folder: str
    launcher: tuple[str, ...] = ()

    @property
    def cache(self) -> str:
        return f"{self.folder}/cache-{self.precision}"

    def run(self) -> Result:
        cold_s = self.first_step_s()
        first_step_s = statistics.median(self.first_step_s() for _ in range(WARM_STARTS))
        if self.spec.get("forward"):
            opening = self.forward(f"--repeat={OPENING_STEPS}")
            losses, estimate_s = [float(opening.out.split("=")[-1])] * timing.CHECKED_STEPS, self.repeat_s(opening)
        else:
            log, _ = self.train(OPENING_STEPS, 1)
            losses, estimate_s = [line["loss"] for line in log[: timing.CHECKED_STEPS]], self.median_step_s(log)
        step_s, peak_mb = self.time(estimate_s)
        return Result(losses, first_step_s, step_s, peak_mb, cold_s)

    def time(self, estimate_s: float, *flags: str) -> tuple[float, float]:
        """Returns the median time of a step and the peak memory in MB."""
        chunk = timing.chunk_steps(self.spec, estimate_s)
        if self.spec.get("forward"):
            finished = self.forward(f"--repeat={chunk * timing.CHUNKS}", *flags)
            return self.repeat_s(finished), finished.peak_mb
        with tempfile.TemporaryDirectory() as checkpoints:
            if "valid_every" in self.spec:
                flags += (f"--valid=valid={self.folder}/valid.safetensors",)
            if "checkpoint_every" in self.spec:
                flags += (f"--checkpoint={checkpoints}", f"--checkpoint-every={self.spec['checkpoint_every']}")
            log, finished = self.train(chunk * (timing.CHUNKS + 1), self.spec.get("valid_every", chunk), *flags)
        # The driver takes its time to close a GPU.
        exit_s = 5 if timing.on_gpu(self.spec) else 0.5
        if not finished.wall_s - exit_s < log[-1]["elapsed_s"] < finished.wall_s + 0.02:
            raise RuntimeError(f"the log ends at {log[-1]['elapsed_s']:.2f} s, the process at {finished.wall_s:.2f} s")
        return self.median_step_s([line for line in log if line["step"] % chunk == 0]), finished.peak_mb

    def first_step_s(self) -> float:
        return (self.forward() if self.spec.get("forward") else self.train(1, 1)[1]).wall_s

    def tool(self, name: str, *flags: str) -> Finished:
        command = [str(self.tools / name), f"{self.folder}/graph.ir", f"--precision={self.precision}", *flags]
        if timing.on_gpu(self.spec):
            command.append("--backend=cuda")
        return execute([*self.launcher, *command], GRADUS_CACHE_DIR=self.cache)

    def forward(self, *flags: str) -> Finished:
        inputs = (f"--inputs={self.folder}/{name}.safetensors" for name in ("params", "buffers", "batch"))
        return self.tool("gradus-run", *inputs, *flags)

    def step_flags(self) -> list[str]:
        command = [f"--{name}={self.folder}/{name}.safetensors" for name in ("params", "buffers")]
        command += [*OPTIMIZER_FLAGS[self.spec["optimizer"]], f"--lr={timing.learning_rate(self.spec)}"]
        command.append(f"--accumulate={self.spec.get('accumulate', 1)}")
        if "clip" in self.spec:
            command.append(f"--clip-grad-norm={self.spec['clip']}")
        if self.precision == "fp16":
            command += [f"--initial-loss-scale={timing.LOSS_SCALE}", f"--growth-interval={timing.GROWTH_INTERVAL}"]
        return command

    def train(self, steps: int, every: int, *flags: str) -> tuple[list[dict[str, float]], Finished]:
        command = [*self.step_flags(), f"--data={self.folder}/data.safetensors", "--shuffle=false", "--log=-"]
        command += [f"--steps={steps}", f"--report-every={every}"]
        finished = self.tool("gradus-train", *command, *flags)
        return [json.loads(line) for line in finished.out.splitlines()], finished

    @staticmethod
    def median_step_s(log: list[dict[str, float]]) -> float:
        return statistics.median((b["elapsed_s"] - a["elapsed_s"]) / (b["step"] - a["step"]) for a, b in pairwise(log))

    @staticmethod
    def repeat_s(finished: Finished) -> float:
        [milliseconds] = re.findall(r"runs: median (\S+) ms", finished.err)
        return float(milliseconds) / 1e3
