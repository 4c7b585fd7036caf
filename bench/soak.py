"""Trains tiny models for very many steps, and fails if gradus-train's memory or open files grow: soak.py [BIN_FOLDER]

Each run shuffles, ends every epoch on a short batch, reports, validates, logs, plots and writes checkpoints.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
# One byte more for each report of the longer run would exceed this.
MAX_GROWTH_KB = 80
REPORT_EVERY, CHECKPOINT_EVERY = 100, 20_000

GRAPH = """graph(%x : Float(8, 4), %y : Long(8), %hidden : Float(8, 4), %out : Float(3, 8)):
  %yes : bool = prim::Constant[value=1]()
  %rate : float = prim::Constant[value=0.1]()
  %a = aten::linear(%x, %hidden)
  %b = aten::dropout(%a, %rate, %yes)
{middle}
  %scores = aten::linear(%c, %out)
  %loss = aten::cross_entropy_loss(%scores, %y)
  return (%loss)
"""
STATIC = "  %c = aten::tanh(%b)"
DECIDED_BY_DATA = """  %highest = aten::max(%y)
  %trips : int = aten::Int(%highest)
  %c : Tensor = prim::Loop(%trips, %yes, %b)
    block0(%trip : int, %carried : Tensor):
      %isLarge = aten::gt(%carried, %rate)
      %large = aten::masked_select(%carried, %isLarge)
      %total = aten::sum(%large)
      %isMuch = aten::gt(%total, %trips)
      %takesMuch : bool = aten::Bool(%isMuch)
      %next : Tensor = prim::If(%takesMuch)
        block0():
          %scaled = aten::div(%carried, %total)
          -> (%scaled)
        block1():
          %bent = aten::tanh(%carried)
          -> (%bent)
      -> (%yes, %next)"""
RUNS = [("static", STATIC, 10_000_000), ("loop, branch and sizes from the data", DECIDED_BY_DATA, 500_000)]


@dataclass
class Sample:
    step: int
    resident_kb: int
    open_files: int


def write_tensors(path: Path, **tensors: tuple[str, object]) -> None:
    entries = [f"{name}={dtype}:{json.dumps(values)}" for name, (dtype, values) in tensors.items()]
    subprocess.run([sys.executable, ROOT / "test/Inputs/write_tensors.py", path, *entries], check=True)


def write_inputs(folder: Path) -> None:
    def matrix(rows: int, columns: int) -> tuple[str, object]:
        return "F32", [[round(random.uniform(-1, 1), 3) for _ in range(columns)] for _ in range(rows)]

    write_tensors(folder / "params", hidden=matrix(8, 4), out=matrix(3, 8))
    for name, rows in (("data", 203), ("valid", 19)):
        write_tensors(folder / name, x=matrix(rows, 4), y=("I64", [random.randrange(3) for _ in range(rows)]))


def take_sample(pid: int, log: Path) -> Sample | None:
    """None before the log has begun, and once the process is gone."""
    try:
        with log.open("rb") as file:
            file.seek(-2000, os.SEEK_END)
            step = json.loads(file.read().splitlines()[-2])["step"]
        resident = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Rss:")[1].split()[0]
        return Sample(step, int(resident), len(os.listdir(f"/proc/{pid}/fd")))
    except (OSError, IndexError):
        return None


def soak(tools: Path, folder: Path, middle: str, steps: int) -> list[Sample]:
    """The samples from the first tenth of the run to its last checkpoint period."""
    write_inputs(folder)
    (folder / "graph.ir").write_text(GRAPH.format(middle=middle))
    command = [str(tools.absolute() / "gradus-train"), "graph.ir", "--params=params", "--data=data", f"--steps={steps}"]
    command += ["--optimizer=adamw", "--valid=valid=valid", "--log=log", "--plot=plot.svg", "--checkpoint=checkpoints"]
    command += [f"--report-every={REPORT_EVERY}", f"--checkpoint-every={CHECKPOINT_EVERY}"]
    samples = []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            samples.append(take_sample(process.pid, folder / "log"))
            time.sleep(0.1)
    if process.returncode:
        sys.exit("gradus-train failed")
    return [sample for sample in samples if sample and steps // 10 <= sample.step < steps - CHECKPOINT_EVERY]


def main(tools: Path) -> int:
    random.seed(0)
    is_flat = True
    for name, middle, steps in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            samples = soak(tools, Path(folder), middle, steps)
        # A checkpoint that is being written holds a little more for a moment.
        few = max(len(samples) // 20, 1)
        early, late = samples[:few], samples[-few:]
        memory = [min(sample.resident_kb for sample in part) for part in (early, late)]
        files = [min(sample.open_files for sample in part) for part in (early, late)]
        print(f"{name}, steps {early[0].step:,} to {late[-1].step:,} of {steps:,}:", end=" ")
        print(f"{memory[0]:,} to {memory[1]:,} kB resident, {files[0]} to {files[1]} open files", flush=True)
        is_flat &= memory[1] - memory[0] <= MAX_GROWTH_KB and files[1] <= files[0]
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build/bin"))
