"""Joins the ways through a model into one body, with a branch wherever Python had one."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from . import origins
from .sizes import Conditions
from .tensors import ModelTensors
from .text import Block, Builder, Node, Value
from .tracing import Tracer
from .translate import Translator
from .watching import DECISION, MOST_PATHS, too_many_paths


@dataclass
class Body:
    """Nodes that end in results, or else in an error."""

    nodes: list[Node] = field(default_factory=list)
    results: dict[str, Value] = field(default_factory=dict)
    error: Exception | None = None


def name_results(body: Body) -> None:
    """Gradus names a metric after its value, or after its position if the value has only a number."""
    computed = {output for node in body.nodes for output in node.outputs}
    for name, value in reversed(body.results.items()):
        if value in computed:
            value.name = name if re.match(r"[^\W\d]", name) else ""


def _message(error: Exception) -> str:
    origin = origins.of_exception(error)
    return f"{type(error).__name__}: {error}" + (f" ({origin})" if origin else "")


def branch(builder: Builder, condition: Value, if_true: Body, if_false: Body, origin: str = "") -> Body:
    sides = (if_true, if_false)
    if if_true.error and if_false.error:
        return if_false
    blocks = []
    if if_true.error or if_false.error:
        for side in sides:
            with builder.block() as block:
                if side.error:
                    builder.origin = builder.scope = ""
                    builder.refuse(_message(side.error))
            blocks.append(block)
        rest = if_false if if_true.error else if_true
        return Body([Node("prim::If", [condition], [], "", blocks, origin=origin), *rest.nodes], rest.results)
    results = {}
    for name in if_true.results | if_false.results:
        types = {side.results[name].type if name in side.results else "" for side in sides}
        results[name] = Value(types.pop() if len(types) == 1 else "Any")
    for side in sides:
        name_results(side)
        blocks.append(Block([], side.nodes, [side.results.get(name, builder.constant(None)) for name in results]))
    return Body([Node("prim::If", [condition], list(results.values()), "", blocks, origin=origin)], results)


def _substitute(nodes: Sequence[Node], replacements: dict[Value, Value]) -> None:
    for node in nodes:
        node.inputs = [replacements.get(value, value) for value in node.inputs]
        for block in node.blocks:
            _substitute(block.nodes, replacements)
            block.results = [replacements.get(value, value) for value in block.results]


def _key(node: Node) -> Hashable:
    return node.kind, node.attributes, tuple(node.inputs)


def _continue_from(shared: Sequence[Node], own: Sequence[Node], rest: Body) -> Body:
    """Makes `rest`, which follows the nodes `own`, follow `shared` instead: the same work in another trace."""
    unmatched: dict[Hashable, deque[Node]] = defaultdict(deque)
    for node in shared:
        unmatched[_key(node)].append(node)
    replacements: dict[Value, Value] = {}
    extra = []
    for node in own:
        _substitute([node], replacements)
        if twins := unmatched[_key(node)]:
            replacements.update(zip(node.outputs, twins.popleft().outputs, strict=True))
        else:
            extra.append(node)
    _substitute(rest.nodes, replacements)
    return Body(extra + rest.nodes, {name: replacements.get(v, v) for name, v in rest.results.items()}, rest.error)


class Explorer:
    """Traces a model once for each way in which the data can decide its Python branches."""

    def __init__(self, builder: Builder, tensors: ModelTensors, tracer: Tracer, inputs: Sequence[Value]) -> None:
        self.conditions: list[Conditions] = []
        self._builder, self._tensors, self._tracer, self._inputs = builder, tensors, tracer, inputs

    def explore(self, planned: Sequence[bool] = ()) -> Body:
        """The body of all ways that start with these decisions, which are still marked in it."""
        trace = self._tracer.trace(planned)
        self.conditions.append(trace.conditions)
        if len(self.conditions) > MOST_PATHS:
            raise too_many_paths(trace.decisions[-1])
        body = Body(error=trace.exception)
        if trace.program:
            with self._builder.block() as block:
                body = Body(block.nodes, Translator(self._builder, self._tensors).translate(trace, self._inputs))
            # A decomposition may have assumed more.
            trace.conditions.require({})
        for index in reversed(range(len(planned), len(trace.decisions))):
            other = self.explore([*planned, *[False] * (index - len(planned)), True])
            body = self._join(other, body, index, trace.decisions[index])
        return body

    def _join(self, if_true: Body, if_false: Body, index: int, origin: str) -> Body:
        def split(body: Body) -> tuple[list[Node], Body]:
            if body.error:
                return [], body
            marks = [position for position, node in enumerate(body.nodes) if node.kind == DECISION]
            return body.nodes[: marks[index] + 1], Body(body.nodes[marks[index] + 1 :], body.results)

        (own, if_true), (shared, if_false) = split(if_true), split(if_false)
        if own and shared:
            if_true = _continue_from(shared, own[:-1], if_true)
        if not own and not shared:
            return if_false
        *before, mark = shared or own
        rest = branch(self._builder, mark.inputs[0], if_true, if_false, origin)
        return Body(before + rest.nodes, rest.results)
