"""Runs agree.py on the recorded training cases, for each target: targets.py [all | CASE...] [--targets=NAME,...]"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CASES = HERE.parents[3] / "shared/cases/training"
SOME = ["cnn_batch_norm", "transformer", "lstm", "sparse_embedding_momentum", "bf16_cnn", "fp16_overflow_growth"]
ARM = ["--cc=aarch64-linux-gnu-gcc", "--runner=qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu"]
TARGETS = {
    "native": [],
    "aarch64": ["--bundle=--target=aarch64", "--tiles=neon", *ARM],
    "avx2": ["--bundle=--target=x86-64", "--tiles=avx2", "--runner=qemu-x86_64 -cpu max,avx512f=off"],
    "baseline": ["--bundle=--cpu=x86-64", "--runner=qemu-x86_64 -cpu qemu64,pni=off"],
}


def agrees(case, target):
    check = json.loads((CASES / case / "case.json").read_text())["checks"][0]
    # With no fused multiply-add the sums round otherwise, as PyTorch's do.
    tolerance = [f"--rtol={check['loss_rtol']}"] if target == "baseline" else []
    command = [sys.executable, HERE / "agree.py", *TARGETS[target], *tolerance, *check["command"][1:]]
    print(f"{case}, {target}: ", end="", flush=True)
    return subprocess.run(command, cwd=CASES / case, check=False).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=SOME)
    parser.add_argument("--targets", default=",".join(TARGETS))
    args = parser.parse_args()
    if not CASES.is_dir():
        print(f"Skipped: the recorded cases, since there is no {CASES}")
        return 0
    cases = sorted(path.name for path in CASES.iterdir()) if args.cases == ["all"] else args.cases
    failures = [(case, target) for case in cases for target in args.targets.split(",") if not agrees(case, target)]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
