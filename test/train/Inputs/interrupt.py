"""Runs a command of gradus-train alone, then under signals, and compares what is left: interrupt.py COMMAND..."""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from show import read_log

SIGNALS = [signal.SIGKILL] * 16 + [signal.SIGINT, signal.SIGTERM] * 2


def command(name):
    return [*sys.argv[1:], f"--checkpoint={name}", "--resume", f"--log={name}.jsonl", f"--save={name}/out"]


def contents(name):
    return {path.name: path.read_bytes() for path in Path(name).iterdir()}, read_log(f"{name}.jsonl")


def interrupt(number, generator):
    """Sends a signal a little after the run's first report. Returns whether the run was still going."""
    with subprocess.Popen(command("troubled"), stdout=subprocess.PIPE, text=True) as process:
        if any(line.startswith("step ") for line in process.stdout):
            time.sleep(generator.uniform(0, 0.002))
            process.send_signal(number)
        rest = process.stdout.read()
    if number == signal.SIGKILL:
        assert process.returncode in (0, -signal.SIGKILL), process.returncode
        return process.returncode != 0
    assert process.returncode == 0, process.returncode
    return "stopped at step" in rest


def main():
    subprocess.run(command("alone"), stdout=subprocess.DEVNULL, check=True)
    generator = random.Random(0)
    landed = set()
    # On a busy machine a run can end before a signal reaches it, so runs are repeated until each kind has.
    for _ in range(10):
        subprocess.run(["rm", "-rf", "troubled"], check=True)
        landed |= {number for number in generator.sample(SIGNALS, len(SIGNALS)) if interrupt(number, generator)}
        subprocess.run(command("troubled"), stdout=subprocess.DEVNULL, check=True)
        assert contents("troubled") == contents("alone")
        if landed == set(SIGNALS):
            return
    sys.exit(f"only {landed} ever stopped a run")


if __name__ == "__main__":
    main()
