#!/usr/bin/env python3
"""Times a training step through each of Gradus's interfaces, against one in gradus-train."""

import argparse
import fnmatch
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import timing
from contestants import HERE, OPENING_STEPS, Gradus, execute, export

CHUNK_S = 0.05
MAX_RATIO = 1.05


def options(gradus: Gradus) -> list[str]:
    """Those of gradus-train's run that a session takes, without their dashes."""
    return [flag.removeprefix("--") for flag in (*gradus.step_flags(), f"--precision={gradus.precision}")]


def through_c(gradus: Gradus, scratch: Path) -> list[str]:
    lib = gradus.tools.resolve().parent / "lib"
    flags = ["-O2", f"-I{HERE.parent}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lgradus"]
    subprocess.run(["cc", HERE / "step_through.c", *flags, "-o", scratch / "step"], check=True)
    return [str(scratch / "step")]


def python_folder(tools: Path) -> Path:
    return tools.resolve().parent / "python"


def through_python(gradus: Gradus, _scratch: Path) -> list[str]:
    python = subprocess.check_output(HERE.parent / ".ci/python-environment", text=True).strip()
    path = f"PYTHONPATH={python_folder(gradus.tools)}"
    return ["env", path, python, "-B", str(HERE / "step_through.py"), json.dumps(gradus.spec)]


def through_bundle(gradus: Gradus, scratch: Path) -> list[str]:
    data = Path(gradus.folder) / "data.safetensors"
    flags = [f"--{option}" for option in (*options(gradus), f"data={data}", "drop-last", "valid-batch-sizes=none")]
    make = [f"{gradus.tools.resolve()}/gradus-bundle", "graph.ir", *flags, "-o", f"{scratch}/model.o"]
    subprocess.run(make, cwd=gradus.folder, check=True)
    with data.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(length))
    fill = "static void fill(model_batch *batch, const char *data, int64_t first) {\n"
    for member, name in re.findall(r'\*(in_\w+); /\* "(.*)":', (scratch / "model.h").read_text()):
        rows, (begin, end) = entries[name]["shape"][0], entries[name]["data_offsets"]
        fill += f"  batch->{member} = (const void *)(data + {8 + length + begin} + first * {(end - begin) // rows});\n"
    (scratch / "batches.h").write_text(f"{fill}}}\nenum {{ DataRows = {rows} }};\n")
    sources = [HERE / "step_through_bundle.c", scratch / "model.o"]
    subprocess.run(["cc", "-O2", f"-I{scratch}", *sources, "-lm", "-pthread", "-o", scratch / "bundled"], check=True)
    return [str(scratch / "bundled")]


# Each gives a command that takes FOLDER ROWS CHECKED CHUNK CHUNKS OPTION... and cycles through the data's batches. It
# prints JSON: the first CHECKED `losses`, and as `step_s` the time of a step in each of CHUNKS runs of CHUNK steps.
INTERFACES: dict[str, Callable[[Gradus, Path], list[str]]] = {
    "c": through_c,
    "python": through_python,
    "bundle": through_bundle,
}


def measure(gradus: Gradus, commands: dict[str, list[str]], rounds: int) -> tuple[float, dict[str, float]]:
    """The time of a step in gradus-train, and each interface's over that of the same round: medians over the rounds."""
    opening, _ = gradus.train(OPENING_STEPS, 1)
    expected = [line["loss"] for line in opening[: timing.CHECKED_STEPS]]
    chunk = max(2, round(CHUNK_S / gradus.median_step_s(opening)))
    counts = (gradus.spec["batch"], timing.CHECKED_STEPS, chunk, timing.CHUNKS)
    times: list[float] = []
    ratios: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        times.append(gradus.median_step_s(gradus.train(chunk * (timing.CHUNKS + 1), chunk)[0]))
        for name, command in commands.items():
            arguments = [gradus.folder, *map(str, counts), *options(gradus)]
            report = json.loads(execute(command + arguments, GRADUS_CACHE_DIR=gradus.cache).out)
            if not all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(report["losses"], expected, strict=True)):
                raise RuntimeError(f"the losses through {name}, {report['losses']}, differ from {expected}")
            ratios[name].append(statistics.median(report["step_s"]) / times[-1])
    return statistics.median(times), {name: statistics.median(values) for name, values in ratios.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of gradus-train, with lib beside it")
    parser.add_argument("--only", default="*", help="globs over the workloads' names, with commas between")
    parser.add_argument("--interfaces", default=",".join(INTERFACES), help="with commas between")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--exports", type=Path, help="keep the exported workloads in this folder, and use those in it")
    args = parser.parse_args()
    names = args.interfaces.split(",")
    if unknown := set(names) - set(INTERFACES):
        parser.error(f"unknown interface: {', '.join(sorted(unknown))}")
    if "python" in names and not (python_folder(args.bin) / "gradus").is_dir():
        parser.error("the build has no Python package: configure it with GRADUS_BUILD_PYTHON, or choose --interfaces")

    print(f"| workload | gradus-train, ms | {' | '.join(names)} |\n|{' --- |' * (2 + len(names))}")
    worst = 0.0
    for workload, spec in json.loads((HERE / "workloads.json").read_text()).items():
        if not any(fnmatch.fnmatch(workload, pattern) for pattern in args.only.split(",")):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = (args.exports or Path(scratch)).resolve() / workload
            if not folder.exists():
                folder.mkdir(parents=True)
                export(spec, str(folder))
            gradus = Gradus(args.bin, spec, args.precision, str(folder))
            commands = {name: INTERFACES[name](gradus, Path(scratch)) for name in names}
            step_s, ratios = measure(gradus, commands, args.rounds)
        cells = " | ".join(f"{ratio:.3f}x" for ratio in ratios.values())
        print(f"| {workload} | {step_s * 1e3:.4g} | {cells} |", flush=True)
        worst = max(worst, *ratios.values())
    if not worst:
        parser.error(f"no workload matches {args.only}")
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
