"""Trains through a bundle and with gradus-train, in the current folder, and compares the reports and saved files."""

import argparse
import json
import math
import os
import re
import shlex
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ONLY_FOR_TRAINING = ("--shuffle", "--report-every", "--log", "--save")
FLOATS = {"F16": "e", "F32": "f", "F64": "d"}


def run(command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    if done.returncode:
        sys.exit(f"exit {done.returncode}: {shlex.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def read_tensors(path):
    blob = Path(path).read_bytes()
    start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(blob[8:start])
    header.pop("__metadata__", None)
    return {name: (entry, blob[start:][slice(*entry["data_offsets"])]) for name, entry in header.items()}


def describe_batches(header, data):
    """C code that holds the data, and points a batch at its rows."""
    arrays, assignments, rows = "", "", 1
    for member, name in re.findall(r'\*(in_\w+); /\* "(.*)":', header):
        entry, elements = data[name]
        rows = entry["shape"][0] if entry["shape"] else rows
        stride = len(elements) // rows if entry["shape"] else 0
        text = "".join(f"\\x{byte:02x}" for byte in elements)
        arrays += f'static _Alignas(8) const char {member}[] = "{text}";\n'
        assignments += f"batch->{member} = (const void *)({member} + first * {stride});\n"
    size = re.search(r"For a step (\d+)", header)[1]
    fill = f"static void fill(model_batch *batch, int64_t first) {{\n{assignments}}}\n"
    return f"enum {{ Rows = {rows}, BatchSize = {size} }};\n{arrays}{fill}"


def read_reports(text, accumulation):
    """As gradus-train's log has them."""
    lines = [(line.split()[0], *map(float, line.split()[1:])) for line in text.splitlines()]
    calls = [line[1:] for line in lines if line[0] == "step"]
    log = []
    for first in range(0, len(calls), accumulation):
        step, _, rate, scale, skipped = calls[first + accumulation - 1]
        loss = sum(call[1] for call in calls[first : first + accumulation]) / accumulation
        log.append({"step": step, "loss": loss, "lr": rate, "loss_scale": scale, "skipped": skipped})
    evaluations = [line[1:] for line in lines if line[0] == "evaluation"]
    log[-1]["valid.all.loss"] = sum(rows * loss for rows, loss in evaluations) / sum(rows for rows, _ in evaluations)
    return log


def distance(first, second):
    """Of two saved files: the root of their squared differences over that of the second's squares."""
    ours, theirs = [], []
    for (entry, a), (_, b) in zip(read_tensors(first).values(), read_tensors(second).values(), strict=True):
        if a != b and entry["dtype"] not in FLOATS:
            return math.inf
        if code := FLOATS.get(entry["dtype"]):
            ours += [value for (value,) in struct.iter_unpack("<" + code, a)]
            theirs += [value for (value,) in struct.iter_unpack("<" + code, b)]
    return math.dist(ours, theirs) / math.hypot(*theirs)


def compare(args, flags, scratch):
    def values(name):
        return [flag.split("=", 1)[1] for flag in flags if flag.startswith(f"--{name}=")]

    [data], accumulation = values("data"), int((values("accumulate") or [1])[-1])
    train = ["gradus-train", *flags, "--shuffle=false", "--report-every=1", "--log=-", f"--valid=all={data}"]
    log = run([*train, f"--save={scratch}/expected"], **({"GRADUS_CPU_TILES": args.tiles} if args.tiles else {}))
    expected = [json.loads(line) for line in log.splitlines()]

    run(["gradus-bundle", *flags, *args.bundle.split(), "-o", scratch / "model.o"])
    (scratch / "batches.h").write_text(describe_batches((scratch / "model.h").read_text(), read_tensors(data)))
    sources = [Path(__file__).with_name("drive.c"), scratch / "model.o"]
    run([args.cc, f"-I{scratch}", *sources, "-lm", "-pthread", "-o", scratch / "drive"])
    loaded = values("params") + values("buffers") if "--embed=false" in args.bundle else []
    counts = [str(args.run_threads), str(len(expected) * accumulation)]
    output = run([*args.runner.split(), scratch / "drive", *counts, scratch / "saved", *loaded])

    for ours, theirs in zip(read_reports(output, accumulation), expected, strict=True):
        for key, value in ours.items():
            wanted = theirs[key]
            # The means are taken in another order here.
            if math.isfinite(value) if wanted is None else not math.isclose(value, wanted, rel_tol=args.rtol + 1e-14):
                sys.exit(f"step {theirs['step']}: {key} is {value}, but in gradus-train {wanted}")
    if (scratch / "saved").read_bytes() == (scratch / "expected").read_bytes():
        print("the same bits")
        return
    apart = distance(scratch / "saved", scratch / "expected")
    if not args.rtol or not apart <= args.rtol:
        sys.exit(f"the saved files are {apart:.1e} apart")
    print(f"{apart:.1e} apart")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False, epilog="The rest goes to both tools.")
    parser.add_argument("--bundle", default="", help="further options of gradus-bundle")
    parser.add_argument("--tiles", help="GRADUS_CPU_TILES for gradus-train")
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--runner", default="", help="an emulator")
    parser.add_argument("--run-threads", type=int, default=0)
    parser.add_argument("--rtol", type=float, default=0, help="0 asks for the same bits")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(args, [flag for flag in flags if not flag.startswith(ONLY_FOR_TRAINING)], Path(scratch))


if __name__ == "__main__":
    main()
