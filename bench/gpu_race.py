#!/usr/bin/env python3
"""The race of `compare.py` on the first GPU, with this Python's PyTorch and JAX, arranged to end within minutes.

Most of a peer's time goes into starting. So a peer starts on all workloads at once, and is timed on one after the
other once all have started. Its times to the first step then mean little.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timing
from compare import LOSS_TOLERANCE, Row, contest, markdown
from contestants import HERE, export

PEERS = ["eager", "compile", "cuda-graph", "jax"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, help="the folder of gradus-train; without it only the peers run")
    parser.add_argument("--precision", choices=list(LOSS_TOLERANCE), default="bf16")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="the rest must match the first")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the results as tables")
    return parser.parse_args()


def rows_of(path: Path, precision: str) -> list[Row]:
    return [Row(name, spec | {"gpu": True}, precision) for name, spec in json.loads(path.read_text()).items()]


def race(args: argparse.Namespace, rows: list[Row], work: str) -> None:
    folders = [tempfile.mkdtemp(dir=work) for _ in rows]

    def run(who: str, workers: int) -> None:
        is_ours = who == "gradus"
        alone = argparse.Namespace(peers=[] if is_ours else [who], bin=is_ours and args.bin, scaling=0, sharing=0)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda row, folder: contest(alone, row, folder), rows, folders))
        if args.markdown:
            args.markdown.write_text(markdown(rows, args.peers))

    if args.bin or "jax" in args.peers:
        with ThreadPoolExecutor(len(rows)) as pool:
            list(pool.map(export, [row.spec for row in rows], folders))
    # Gradus comes early, so that a race that is cut short has its times.
    run(args.peers[0], len(rows))
    if args.bin:
        run("gradus", 1)
    for peer in args.peers[1:]:
        run(peer, len(rows))


def main() -> int:
    args = parse_arguments()
    small, large = (rows_of(HERE / name, args.precision) for name in ("workloads.json", "gpu/large-workloads.json"))
    with tempfile.TemporaryDirectory() as work:
        os.environ.update({timing.TURNS_VARIABLE: f"{work}/turns", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
        race(args, small + large, work)
    if not args.bin:
        return 0
    if invalid := [row.name for row in small + large if not row.ratio]:
        print(f"no valid result for {', '.join(invalid)}")
        return 1
    summary = f"geometric mean {statistics.geometric_mean(row.ratio for row in small):.2f}x the fastest peer"
    for row in large:
        if row.ours and "compile" in row.peers:
            summary += f"; {row.name} {row.peers['compile'].step_s / row.ours.step_s:.2f}x torch.compile"
    print(summary)
    return 0


if __name__ == "__main__":
    sys.exit(main())
