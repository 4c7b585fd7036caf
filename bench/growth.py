#!/usr/bin/env python3
"""Times gradus-train up to its first step on models of N and of 10 N layers, and prints how time and memory grow.

The layers are narrow, so that nearly all the time is the compiler's. The kernel cache is empty, and the optimizer is
Adam. Exits 1 if time or memory grows by more than --at-most. `gradus-opt --time-passes` tells which pass it is.
"""

import argparse
import json
import math
import re
import struct
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from contestants import execute

BATCH, WIDTH, SIDE = 4, 16, 6
VARIANTS = {
    "plain": [],
    "clip": ["--clip-grad-norm=1"],
    "bf16": ["--precision=bf16"],
    "fp16": ["--precision=fp16"],
    "cuda": ["--backend=cuda", "--emit-ptx={folder}/ptx"],
}
Shapes = dict[str, tuple[int, ...]]


@dataclass
class Model:
    """A graph's text, and the shapes in each file of its inputs."""

    files: dict[str, Shapes] = field(default_factory=lambda: {"params": {}, "buffers": {}, "data": {}})
    lines: list[str] = field(default_factory=list)

    def tensor(self, *shape: int, file: str = "params") -> str:
        name = f"{file}{len(self.files[file])}"
        self.files[file][name] = shape
        return f"%{name}"

    def node(self, text: str, kind: str = "Tensor") -> str:
        self.lines.append(f"  %v{len(self.lines)} : {kind} = {text}\n")
        return f"%v{len(self.lines) - 1}"

    def constant(self, value: object) -> str:
        if value is None:
            return self.node("prim::Constant()", "NoneType")
        kind = "int[]" if isinstance(value, list) else type(value).__name__
        return self.node(f"prim::Constant[value={int(value) if isinstance(value, bool) else value}]()", kind)

    def call(self, name: str, *arguments: object) -> str:
        operands = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        return self.node(f"aten::{name}({', '.join(operands)})")

    def linear(self, x: str, inputs: int = WIDTH, outputs: int = WIDTH) -> str:
        return self.call("linear", x, self.tensor(outputs, inputs), self.tensor(outputs))

    def write(self, folder: Path, result: str) -> None:
        loss = self.call("mean", result)
        inputs = ",\n      ".join(f"%{name} : Tensor" for shapes in self.files.values() for name in shapes)
        (folder / "graph.ir").write_text(f"graph({inputs}):\n{''.join(self.lines)}  return ({loss})\n")
        for file, shapes in self.files.items():
            write_zeros(folder / f"{file}.safetensors", shapes)


def write_zeros(path: Path, shapes: Shapes) -> None:
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(end))


def mlp(m: Model, layers: int) -> str:
    x = m.tensor(BATCH, WIDTH, file="data")
    for _ in range(layers):
        x = m.call("relu", m.linear(x))
    return x


def residual(m: Model, layers: int) -> str:
    x = m.tensor(BATCH, WIDTH, SIDE, SIDE, file="data")
    for _ in range(layers):
        y = m.call("conv2d", x, m.tensor(WIDTH, WIDTH, 3, 3), None, [1, 1], [1, 1])
        statistics = [m.tensor(WIDTH, file="buffers") for _ in range(2)]
        y = m.call("batch_norm", y, m.tensor(WIDTH), m.tensor(WIDTH), *statistics, True, 0.1, 1e-5, False)
        x = m.call("relu", m.call("add", x, y))
    return x


def transformer(m: Model, layers: int) -> str:
    def normed(x: str) -> str:
        return m.call("layer_norm", x, [WIDTH], m.tensor(WIDTH), m.tensor(WIDTH))

    x = m.tensor(BATCH, 2, SIDE, WIDTH, file="data")
    for _ in range(layers):
        y = normed(x)
        y = m.call("scaled_dot_product_attention", m.linear(y), m.linear(y), m.linear(y), None, 0.0, True)
        x = m.call("add", x, m.linear(y))
        x = m.call("add", x, m.linear(m.call("gelu", m.linear(normed(x), outputs=4 * WIDTH)), inputs=4 * WIDTH))
    return x


def recurrence(m: Model, layers: int) -> str:
    """Each step has the same weights, and all the steps' results count."""
    sequence, states = m.tensor(BATCH, layers, WIDTH, file="data"), [m.tensor(BATCH, WIDTH, file="data")]
    of_input, of_state, bias = m.tensor(WIDTH, WIDTH), m.tensor(WIDTH, WIDTH), m.tensor(WIDTH)
    for step in range(layers):
        x = m.call("linear", m.call("select", sequence, 1, step), of_input, bias)
        states.append(m.call("tanh", m.call("add", x, m.call("linear", states[-1], of_state))))
    return m.call("stack", m.node(f"prim::ListConstruct({', '.join(states[1:])})", "Tensor[]"), 1)


def tables(m: Model, layers: int) -> str:
    """Each layer has an index to check."""
    x = m.tensor(BATCH, WIDTH, file="data")
    for _ in range(layers):
        rows = m.call("to", m.call("sum", x, [1]), 4, False, False)
        x = m.call("add", x, m.call("embedding", m.tensor(32, WIDTH), rows))
    return x


def branches(m: Model, layers: int) -> str:
    """Each layer lies in a branch of the one before."""
    x, weight, outer = m.tensor(BATCH, WIDTH, file="data"), m.tensor(WIDTH), []
    for _ in range(layers):
        x = m.call("tanh", m.call("mul", x, weight))
        condition = m.node(f"aten::Bool({m.call('ge', m.call('sum', x), 0.0)})", "bool")
        outer.append((m.node(f"prim::If({condition})"), x))
        m.lines.append("block0():\n")
    for result, otherwise in reversed(outer):
        m.lines.append(f"-> ({x})\nblock1():\n-> ({otherwise})\n")
        x = m.call("sin", result)
    return x


# With the layers of the smaller size.
MODELS: dict[str, tuple[Callable[[Model, int], str], int]] = {
    "mlp": (mlp, 300),
    "residual": (residual, 100),
    "transformer": (transformer, 20),
    "recurrence": (recurrence, 300),
    "tables": (tables, 200),
    "branches": (branches, 25),
}
# Their gradients have that many nodes.
QUADRATIC = {"branches"}


def command_for(tools: Path, name: str, layers: int, variant: str, folder: str) -> list[str]:
    """Also writes the files that it reads."""
    model = Model()
    model.write(Path(folder), MODELS[name][0](model, layers))
    command = [str(tools / "gradus-train"), f"{folder}/graph.ir", "--optimizer=adam", f"--batch-size={BATCH}"]
    command += [f"--{file}={folder}/{file}.safetensors" for file in model.files]
    return [*command, "--steps=1", "--threads=1", *(flag.format(folder=folder) for flag in VARIANTS[variant])]


def time_and_memory(command: list[str], folder: str) -> dict[str, float]:
    finished = execute(command, GRADUS_CACHE_DIR=folder)
    return {"s": finished.cpu_s, "MB": finished.peak_mb}


def instructions(command: list[str], folder: str) -> dict[str, float]:
    """The first run fills the kernel cache, for the processor that Valgrind pretends to be."""
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={folder}/counts"]
    execute([*valgrind, *command], GRADUS_CACHE_DIR=folder)
    # Another text has the same kernels, but goes through the passes again.
    with open(f"{folder}/graph.ir", "a") as graph:
        graph.write("\n# again\n")
    warm = execute([*valgrind, *command], GRADUS_CACHE_DIR=folder)
    [count] = re.findall(r"I +refs: +([\d,]+)", warm.err)
    return {"million instructions": int(count.replace(",", "")) / 1e6}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, default=Path(__file__).parent.parent / "build" / "bin")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of layers")
    parser.add_argument("--at-most", type=float, default=20.0)
    parser.add_argument("--instructions", action="store_true", help="count them with Valgrind, with a warm cache")
    args = parser.parse_args()

    def measure(name: str, layers: int, variant: str) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            command = command_for(args.bin, name, layers, variant, folder)
            return (instructions if args.instructions else time_and_memory)(command, folder)

    worst = 0.0
    for name in args.models:
        layers = math.ceil(MODELS[name][1] * args.scale)
        for variant in args.variants:
            few, many = (measure(name, count, variant) for count in (layers, 10 * layers))
            ratios = {unit: many[unit] / few[unit] for unit in few}
            worst = max(worst, max(ratios.values()) / (10 if name in QUADRATIC else 1))
            cells = (f"{few[unit]:.4g}, {many[unit]:.4g} {unit} ({ratio:.1f}x)" for unit, ratio in ratios.items())
            print(f"{name}, {variant}, {layers} and {10 * layers} layers: {'; '.join(cells)}", flush=True)
    return int(worst > args.at_most)


if __name__ == "__main__":
    sys.exit(main())
