"""Runs the graphs that `gradus-random print` writes in PyTorch, one operator at a time."""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

import torch

NAME = re.compile(r"%([\w.]+)")
NODE = re.compile(r"(.*?) = ([\w:]+)(?:\[value=(.*)\])?\((.*)\)$")


@dataclass
class Block:
    inputs: list[str]
    nodes: list["Node"] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


@dataclass
class Node:
    outputs: list[str]
    kind: str
    inputs: list[str]
    value: Any
    blocks: list[Block] = field(default_factory=list)


def constant(declaration: str, text: str | None) -> Any:
    if text is None or text.startswith("annotate"):
        return text and []
    if declaration.endswith(": float"):
        return float(text)
    return text == "1" if declaration.endswith(": bool") else ast.literal_eval(text)


def parse(text: str) -> dict[str, Block]:
    """The graph under the name "", and each subgraph under that of its node."""
    graphs: dict[str, Block] = {}
    unfinished: list[Block] = []
    for line in map(str.strip, text.splitlines()):
        if header := re.match(r"(?:with (\S+) = )?graph\(", line):
            unfinished.append(graphs.setdefault(header[1] or "", Block(NAME.findall(line))))
        elif line.startswith("block"):
            unfinished[-1].nodes[-1].blocks.append(Block(NAME.findall(line)))
            unfinished.append(unfinished[-1].nodes[-1].blocks[-1])
        elif line.startswith(("->", "return")):
            unfinished.pop().results = NAME.findall(line)
        elif node := NODE.match(line):
            value = constant(node[1], node[3])
            unfinished[-1].nodes.append(Node(NAME.findall(node[1]), node[2], NAME.findall(node[4]), value))
    return graphs


def fits(value: Any, kind: str) -> bool:
    if kind.startswith("Optional["):
        return value is None or fits(value, kind[9:-1])
    if kind.startswith("List["):
        return isinstance(value, list) and all(fits(item, kind[5:-1]) for item in value)
    if kind == "number":
        return isinstance(value, int | float)
    return isinstance(value, torch.Tensor) if kind == "Tensor" else type(value).__name__ == kind


def call(name: str, values: list[Any]) -> Any:
    """Applies the overload that the values fit, of which the text passes the keyword arguments by position too."""
    packet = getattr(torch.ops.aten, name)
    for overload in (getattr(packet, each) for each in packet.overloads()):
        formals = overload._schema.arguments
        given = list(zip(formals, values, strict=False))
        has_rest = len(values) <= len(formals) and all(formal.has_default_value() for formal in formals[len(values) :])
        if has_rest and all(fits(value, str(formal.type)) for formal, value in given):
            positional = [value for formal, value in given if not formal.kwarg_only]
            return overload(*positional, **{formal.name: value for formal, value in given if formal.kwarg_only})
    raise TypeError(f"no overload of {name} takes {[type(value).__name__ for value in values]}")


def as_of_today(version: int, name: str, values: list[Any]) -> list[Any]:
    """The arguments that mean today what these meant in `version`."""
    if name in ("div", "div_") and version <= 3 and len(values) == 2:
        is_whole = not any(torch.as_tensor(value).is_floating_point() for value in values)
        return [*values, "trunc"] if is_whole else values
    if name == "full" and version <= 4 and values[2] is None:
        return [*values[:2], 6, *values[3:]]
    if name in ("linspace", "logspace") and values[2] is None:
        return [*values[:2], 100, *values[3:]]
    return values


def normalize_channels(name: str, values: list[Any]) -> Any:
    """Unlike PyTorch, Gradus stores no running statistic that is not finite, as the variance of one value is."""
    before = [statistic.clone() for statistic in values[3:5]]
    result = call(name, values)
    for statistic, old in zip(values[3:5], before, strict=True):
        statistic.data.copy_(statistic.where(statistic.isfinite(), old))
    return result


def require_consistent(name: str, values: list[Any]) -> None:
    """For some sizes PyTorch's gradient of a resizing is not that of its own result, so one of the two is wrong."""
    x = torch.rand(values[0].shape, dtype=torch.float64, requires_grad=True)
    y = call(name, [x, *values[1:]])
    total = (y * torch.rand_like(y)).sum()
    if not torch.isclose(total, (torch.autograd.grad(total, x)[0] * x).sum()):
        raise ValueError(f"the result and the gradient of {name} contradict each other")


class Interpreter:
    def __init__(self, text: str) -> None:
        self.graphs = parse(text)
        self.version = int(re.findall(r"^version (\d+)", text, re.MULTILINE)[0])
        self.values: dict[str, Any] = {}

    def run(self, inputs: list[Any], block: Block | None = None) -> list[Any]:
        block = block or self.graphs[""]
        self.values.update(zip(block.inputs, inputs, strict=True))
        for node in block.nodes:
            results = self.apply(node, [self.values[name] for name in node.inputs])
            self.values.update(zip(node.outputs, results, strict=True))
        return [self.values[name] for name in block.results]

    def apply(self, node: Node, values: list[Any]) -> list[Any]:
        match node.kind:
            case "prim::Constant":
                return [node.value]
            case "prim::ListConstruct":
                return [values]
            case "aten::wait":
                return values
            case "prim::If":
                return self.run([], node.blocks[not values[0]])
            case "prim::Loop":
                state = values[1:]
                for trip in range(values[0]):
                    state = self.run([trip, *state[1:]], node.blocks[0]) if state[0] else state
                return state[1:]
            case kind if kind in self.graphs:
                return self.run(values, self.graphs[kind])
        name = node.kind.removeprefix("aten::")
        if name in ("batch_norm", "instance_norm"):
            return [normalize_channels(name, values)]
        if "upsample" in name:
            require_consistent(name, values)
        if name == "scaled_dot_product_attention" and not values[0].isfinite().all():
            raise ValueError("infinite queries give zeros or NaN by chance")
        result = call(name, as_of_today(self.version, name, values))
        return list(result) if isinstance(result, tuple) else [result]
