#!/usr/bin/env python3
"""Prints how well each workload's training step, as planned for many threads, would fill them.

The figures are those of `gradus-opt --plan-memory`, from the kernels' estimated cycles. Nothing is timed, so the
machine need not have that many cores.
"""

import argparse
import fnmatch
import json
import re
import tempfile
from pathlib import Path

from contestants import HERE, Gradus, execute, export

LARGER = "mlp-wide,resnet,gpt,resnet18,mobilenet,vit,llama,gru,odd-mlp-wide,odd-resnet,odd-gpt,mlp-100m"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, default=HERE.parent / "build" / "bin")
    parser.add_argument("--only", default=LARGER, help="globs over the workloads' names, with commas between")
    parser.add_argument("--threads", type=int, default=64)
    args = parser.parse_args()

    print("| workload | work on at least 3/4 of the threads | bound on the speed-up |\n| --- | --- | --- |")
    for file in ("workloads.json", "more-workloads.json"):
        for name, spec in json.loads((HERE / file).read_text()).items():
            if spec.get("forward") or not any(fnmatch.fnmatch(name, pattern) for pattern in args.only.split(",")):
                continue
            with tempfile.TemporaryDirectory() as folder:
                export(spec, folder)
                Gradus(args.bin, spec, "fp32", folder).train(1, 1, f"--emit-step={folder}/step.ir")
                flags = ["--plan-memory", f"--threads={args.threads}"]
                plan = execute([str(args.bin / "gradus-opt"), f"{folder}/step.ir", *flags]).out
            [(speedup, spread)] = re.findall(r"speedup=([\d.e+]+), spread=([\d.e+]+)", plan)
            print(f"| {name} | {float(spread):.0%} | {float(speedup):.1f} |", flush=True)


if __name__ == "__main__":
    main()
