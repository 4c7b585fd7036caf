"""A graph under construction, and its text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

OPERATOR_VERSION = 10


@dataclass(eq=False)
class Value:
    type: str
    name: str = ""


@dataclass(eq=False)
class Block:
    inputs: list[Value] = field(default_factory=list)
    nodes: list["Node"] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Value]
    outputs: list[Value]
    attributes: str = ""
    blocks: list[Block] = field(default_factory=list)
    scope: str = ""
    origin: str = ""  # FILE:LINE in the user's code


def quoted(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def literal(value: bool | int | float | str) -> tuple[str, str]:
    """The type and the exact text."""
    if isinstance(value, str):
        return "str", quoted(value)
    kind = next(kind for kind in (bool, int, float) if isinstance(value, kind))
    return kind.__name__, repr(kind(value))


class Builder:
    """Appends nodes. Constants and the model's attributes are made once, and come before all other nodes."""

    def __init__(self) -> None:
        self.module = Value("__torch__.Model", "self")
        self.nodes: list[Node] = []
        self.scope = ""
        self.origin = ""
        self._preamble: dict[tuple[str, str], Node] = {}

    def add(
        self, kind: str, inputs: Iterable[Value], types: Iterable[str], attributes: str = "", *blocks: Block
    ) -> list[Value]:
        outputs = [Value(text) for text in types]
        self.nodes.append(Node(kind, list(inputs), outputs, attributes, list(blocks), self.scope, self.origin))
        return outputs

    def call(self, kind: str, result: str, *inputs: Value) -> Value:
        return self.add(kind, inputs, [result])[0]

    @contextmanager
    def block(self, *inputs: Value) -> Iterator[Block]:
        block = Block(list(inputs))
        outer = self.nodes, self.scope, self.origin
        self.nodes = block.nodes
        try:
            yield block
        finally:
            self.nodes, self.scope, self.origin = outer

    def _once(self, kind: str, inputs: list[Value], output: Value, attributes: str) -> Value:
        return self._preamble.setdefault((output.type, attributes), Node(kind, inputs, [output], attributes)).outputs[0]

    def typed_constant(self, kind: str, text: str) -> Value:
        return self._once("prim::Constant", [], Value(kind), text and f"value={text}")

    def constant(self, value: None | bool | int | float | str) -> Value:
        return self.typed_constant("NoneType", "") if value is None else self.typed_constant(*literal(value))

    def attribute(self, name: str, kind: str) -> Value:
        return self._once("prim::GetAttr", [self.module], Value(kind, name), f"name={quoted(name)}")

    def refuse(self, message: str) -> None:
        self.add("prim::RaiseException", [self.constant(message)], [])

    def text(self, inputs: Sequence[Value], body: Block) -> str:
        used = set(_uses(body))
        preamble = [node for node in self._preamble.values() if node.outputs[0] in used]
        printer = _Printer()
        header = printer.declare([*inputs, self.module])
        printer.lines.append(f"version {OPERATOR_VERSION}\ngraph({', '.join([header[-1], *header[:-1]])}):")
        printer.print(preamble + body.nodes, "  ")
        return "\n".join([*printer.lines, f"  return ({printer.refer(body.results)})\n"])


def _uses(block: Block) -> Iterator[Value]:
    yield from block.results
    for node in block.nodes:
        yield from node.inputs
        for inner in node.blocks:
            yield from _uses(inner)


def _on_one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f#]", "_", text)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Value, str] = {}
        self._taken = {""}
        self._counts: Counter[str] = Counter()

    def declare(self, values: Iterable[Value]) -> list[str]:
        declarations = []
        for value in values:
            name = value.name
            while name in self._taken:
                self._counts[value.name] += 1
                name = f"{value.name}.{self._counts[value.name]}".lstrip(".")
            self._taken.add(name)
            self._names[value] = "%" + (name if re.fullmatch(r"[\w.]+", name) else quoted(name))
            declarations.append(f"{self._names[value]} : {value.type}")
        return declarations

    def refer(self, values: Iterable[Value]) -> str:
        return ", ".join(self._names[value] for value in values)

    def print(self, nodes: Iterable[Node], indent: str) -> None:
        for node in nodes:
            call = f"{node.kind}{node.attributes and f'[{node.attributes}]'}({self.refer(node.inputs)})"
            line = f"{', '.join(self.declare(node.outputs))} = {call}".lstrip()
            line += node.scope and f", scope: {_on_one_line(node.scope)}"
            line += node.origin and f" # {_on_one_line(node.origin)}"
            self.lines.append(indent + line)
            for index, block in enumerate(node.blocks):
                self.lines.append(f"{indent}  block{index}({', '.join(self.declare(block.inputs))}):")
                self.print(block.nodes, indent + "    ")
                self.lines.append(f"{indent}    -> ({self.refer(block.results)})")
