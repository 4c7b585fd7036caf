"""Starts three ranks, and signals the last once a step is reported: signal_rank.py SIGNAL COMMAND..."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main(name, *command):
    noting_pid = ["sh", "-c", 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
    launch = ["mpirun", "--timeout", "200", "-n", "3", *noting_pid, *command]
    with subprocess.Popen(launch, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("step ") for line in process.stdout)
        assert any(line.startswith("step ") for line in process.stdout)
        os.kill(int(Path("pid2").read_text()), signal.Signals[name])
        print(process.stdout.read())
    print("status", process.returncode)


main(*sys.argv[1:])
