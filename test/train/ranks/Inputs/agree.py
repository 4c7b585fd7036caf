"""Runs gradus-train alone and on several ranks, and compares logs and weights: agree.py RANKS COMMAND..."""

import math
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "Inputs"))
from show import read_log, read_tensors


def require_close(name, expected, actual, tolerance):
    if isinstance(expected, float) and isinstance(actual, float):
        assert math.isclose(expected, actual, rel_tol=tolerance, abs_tol=tolerance), (name, expected, actual)
    elif isinstance(expected, dict):
        assert expected.keys() == actual.keys(), (name, expected, actual)
        for key in expected:
            require_close(key, expected[key], actual[key], tolerance)
    elif isinstance(expected, list):
        assert expected, name
        for pair in zip(expected, actual, strict=True):
            require_close(name, *pair, tolerance)
    else:
        assert expected == actual, (name, expected, actual)


def run(name, command):
    subprocess.run([*command, f"--log={name}.jsonl", f"--save={name}"], check=True)
    return [read_log(f"{name}.jsonl"), read_tensors(name)]


def main(ranks, *command):
    tolerance = 2e-3 if "--precision=fp16" in command else 2e-5
    alone = run("alone", [word for word in command if not word.startswith(("--checkpoint", "--resume"))])
    require_close("run", alone, run("shared", ["mpirun", "-n", ranks, *command]), tolerance)


main(*sys.argv[1:])
