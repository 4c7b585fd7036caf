#!/usr/bin/env python3
"""Times gradus-opt and torch._C.parse_ir on generated graphs of 100,000 and 1,000,000 nodes.

gradus-opt is timed as a whole process that reads the file, parses, verifies and prints. parse_ir is timed alone, on
text that is already in memory. Run this with a Python that has PyTorch; without one, only gradus-opt is timed.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TENSOR = "Float(64, 128, strides=[128, 1], requires_grad=1, device=cpu)"
NODES_PER_LAYER = 10


def layer(k: int) -> str:
    """Ten nodes as a trace prints them, with a branch as a script does."""
    return f"""\
  %one.{k} : int = prim::Constant[value=1]()
  %rate.{k} : float = prim::Constant[value=0.10000000000000001]()
  %shape.{k} : int[] = prim::ListConstruct(%one.{k}, %one.{k})
  %product.{k} : {TENSOR} = aten::mul(%h.{k}, %w) # model.py:{k}:0
  %sum.{k} : {TENSOR} = aten::add(%product.{k}, %h.{k}, %one.{k}) # model.py:{k}:0
  %tiled.{k} : {TENSOR} = aten::repeat(%sum.{k}, %shape.{k}) # model.py:{k}:0
  %dropped.{k} : {TENSOR} = aten::dropout(%tiled.{k}, %rate.{k}, %flag) # model.py:{k}:0
  %h.{k + 1} : Tensor = prim::If(%flag)
    block0():
      %left.{k} : Tensor = aten::relu(%dropped.{k})
      -> (%left.{k})
    block1():
      %right.{k} : Tensor = aten::tanh(%dropped.{k})
      -> (%right.{k})
"""


def graph(nodes: int) -> str:
    layers = nodes // NODES_PER_LAYER
    body = "".join(layer(k) for k in range(1, layers + 1))
    return f"graph(%h.1 : {TENSOR},\n      %w : {TENSOR},\n      %flag : bool):\n{body}  return (%h.{layers + 1})\n"


def time_gradus(tool: Path, path: Path) -> float:
    start = time.perf_counter()
    subprocess.run([tool, path], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def time_torch(path: Path) -> float:
    """In a process of its own, so that each run starts with a fresh heap, as gradus-opt does."""
    program = """
import os, sys, time, torch
text = open(sys.argv[1]).read()
start = time.perf_counter()
graph = torch._C.parse_ir(text)
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""
    return float(subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=True).stdout)


def best(repeats: int, measure: Callable[..., float], *args: Path) -> float:
    return min(measure(*args) for _ in range(repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, default=Path(__file__).parent.parent / "build" / "bin")
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    args = parser.parse_args()
    has_torch = importlib.util.find_spec("torch") is not None

    print("| nodes | MB | gradus-opt, s | µs a node | parse_ir, s | ratio |\n| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.ir"
        for nodes in args.nodes:
            megabytes = path.write_text(graph(nodes)) / 1e6
            ours = best(args.repeats, time_gradus, args.bin / "gradus-opt", path)
            theirs = best(args.repeats, time_torch, path) if has_torch else None
            versus = f"{theirs:.2f} | {theirs / ours:.1f}x" if theirs else "- | -"
            print(f"| {nodes:,} | {megabytes:.0f} | {ours:.2f} | {ours / nodes * 1e6:.2f} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
