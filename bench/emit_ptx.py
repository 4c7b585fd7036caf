#!/usr/bin/env python3
"""Writes the cuda backend's kernels for each workload, in fp32 and bf16. Needs no GPU."""

import argparse
import json
import tempfile
from pathlib import Path

from contestants import HERE, Gradus, export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of gradus-train")
    parser.add_argument("--workloads", type=Path, default=HERE / "workloads.json")
    parser.add_argument("out", type=Path, help="gets a folder for each workload and precision")
    args = parser.parse_args()
    for name, spec in json.loads(args.workloads.read_text()).items():
        with tempfile.TemporaryDirectory() as folder:
            export(spec, folder)
            for precision in ("fp32", "bf16"):
                flags = ("--backend=cuda", f"--emit-ptx={args.out}/{name}-{precision}")
                Gradus(args.bin, spec, precision, folder).train(1, 1, *flags)


if __name__ == "__main__":
    main()
