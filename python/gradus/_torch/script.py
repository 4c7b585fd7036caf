"""Turns a TorchScript module into nodes, with what its printed graph would lose: constants and attributes."""

import enum
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import origins
from .tensors import ModelTensors, dotted
from .text import Block, Builder, Value, literal, quoted
from .translate import operand

_PYTHON = ("prim::PythonOp", "prim::CallMethod", "prim::CallFunction")


class ScriptConverter:
    def __init__(
        self, model: torch.jit.ScriptModule, tensors: ModelTensors, builder: Builder, training: Collection[object]
    ) -> None:
        if not hasattr(model, "forward") or not hasattr(model.forward, "inlined_graph"):
            raise origins.error_at("", "this TorchScript module has no method forward")
        self._model, self._tensors, self._builder, self._training = model, tensors, builder, training
        self._parameters = model.forward.schema.arguments[1:]
        self._values: dict[int, Value] = {}
        self._modules: dict[int, tuple[str, Any]] = {}  # each with its path
        self._read: set[str] = set()
        self._assigned: dict[str, str] = {}  # the attributes that are no tensors, each with the origin

    def declared_inputs(self) -> list[Value]:
        """The arguments that have no default."""
        required = [parameter for parameter in self._parameters if not parameter.has_default_value()]
        return [Value(str(parameter.type), parameter.name) for parameter in required]

    def convert(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Block:
        graph = self._model.forward.inlined_graph
        torch._C._jit_pass_inline_fork_wait(graph)
        torch._C._jit_pass_inline(graph)
        this, *inputs = graph.inputs()
        self._modules[this.unique()], self._values[this.unique()] = ("", self._model), self._builder.module
        given = dict(zip((parameter.name for parameter in self._parameters), args, strict=False)) | dict(kwargs)
        if len(args) > len(inputs) or given.keys() - {parameter.name for parameter in self._parameters}:
            raise TypeError(f"these arguments do not fit {self._model.forward.schema}")
        with self._builder.block() as block:
            for parameter, value in zip(self._parameters, inputs, strict=True):
                if parameter.name not in given and not parameter.has_default_value():
                    raise TypeError(f"forward() needs the argument {parameter.name}")
                argument = given.get(parameter.name, parameter.default_value)
                self._values[value.unique()] = self._constant(argument, value.type())
            block.results = self._convert_nodes(graph)
        for name in self._read & self._assigned.keys():
            raise origins.error_at(
                self._assigned[name], f"forward() changes {name}, and a graph can only change tensors; make it a buffer"
            )
        return block

    def _constant(self, given: Any, kind: Any, name: str = "") -> Value:
        """Of TorchScript's type `kind`. `name` is that of the attribute, if it is one."""
        builder = self._builder
        while kind.kind() == "OptionalType":
            kind = kind.getElementType()
        parts = kind.containedTypes() or [kind]
        if isinstance(given, Tensor):
            if name:
                self._tensors.add(name, given)
            return self._tensors.read(builder, given, is_literal=not name)
        if isinstance(given, enum.Enum):
            return builder.typed_constant(str(kind), f"{kind.annotation_str}.{given.name}")
        if isinstance(given, list | tuple | dict):
            items = given.items() if isinstance(given, dict) else enumerate(given)
            inputs = []
            for index, (key, item) in enumerate(items):
                inputs += [builder.constant(key)] if isinstance(given, dict) else []
                part = parts[index] if kind.kind() == "TupleType" else parts[-1]
                inputs.append(self._constant(item, part, name and dotted(name, key)))
            container = {"TupleType": "Tuple", "DictType": "Dict"}.get(kind.kind(), "List")
            return builder.call(f"prim::{container}Construct", _spelled(kind), *inputs)
        return operand(builder, float(given) if kind.kind() == "FloatType" and type(given) is int else given)

    def _convert_nodes(self, block: Any) -> list[Value]:
        for node in block.nodes():
            self._builder.scope = node.scopeName()
            place = re.search(r'File "([^"]*)", line (\d+)|^(\S+)\((\d+)\): ', node.sourceRange(), re.MULTILINE)
            self._builder.origin = ":".join(filter(None, place.groups())) if place else ""
            outputs = self._convert(node)
            self._values.update((old.unique(), new) for old, new in zip(node.outputs(), outputs, strict=True))
        return [self._values[value.unique()] for value in block.outputs()]

    def _convert(self, node: Any) -> list[Value]:
        builder, kind, sources = self._builder, node.kind(), list(node.inputs())
        if kind in _PYTHON:
            what = node.pyname() if kind == "prim::PythonOp" else node.s("name") if node.hasAttribute("name") else kind
            raise origins.error_at(
                builder.origin, f"the call of {what} has no body in TorchScript, and cannot be exported"
            )
        if kind in ("prim::GetAttr", "prim::SetAttr") and sources[0].unique() in self._modules:
            return self._attribute(node, *self._modules[sources[0].unique()])
        if kind == "prim::Constant" and node.output().type().kind() == "FunctionType":
            return [builder.constant(None)]
        if kind == "prim::Constant" and node.output().type().kind() != "EnumType":
            return [self._constant(node.output().toIValue(), node.output().type())]
        blocks = []
        for source in node.blocks():
            with builder.block(*(Value(_spelled(value.type())) for value in source.inputs())) as block:
                self._values.update(zip((value.unique() for value in source.inputs()), block.inputs, strict=True))
                block.results = self._convert_nodes(source)
            blocks.append(block)
        inputs = [self._values[value.unique()] for value in sources]
        outputs = builder.add(kind, inputs, [_spelled(v.type()) for v in node.outputs()], _attributes(node), *blocks)
        for new, old in zip(outputs, node.outputs(), strict=True):
            new.name = "" if old.debugName().isdigit() else re.sub(r"\.\d+$", "", old.debugName())
        return outputs

    def _attribute(self, node: Any, path: str, module: Any) -> list[Value]:
        builder, key = self._builder, node.s("name")
        name, held = dotted(path, key), getattr(module, key)
        if node.kind() == "prim::SetAttr":
            if isinstance(held, Tensor):
                own = quoted(self._tensors.use(held, builder.origin))
                builder.add(
                    "prim::SetAttr", [builder.module, self._values[node.inputsAt(1).unique()]], [], f"name={own}"
                )
            else:
                self._assigned[name] = builder.origin
            return []
        if isinstance(held, torch.jit.ScriptModule):
            self._modules[node.output().unique()] = name, held
            return [builder.module]
        if key == "training":
            return [builder.attribute("training", "bool") if module in self._training else builder.constant(False)]
        self._read.add(name)
        if not isinstance(held, Tensor):
            return [self._constant(held, node.output().type(), name)]
        # Read here and not once for all, since it may have been assigned.
        self._tensors.add(name, held)
        return [self._tensors.read(builder, held, in_place=True)]


def _spelled(kind: Any) -> str:
    return str(kind.str())


def _attributes(node: Any) -> str:
    if not node.hasAttributes():
        return ""
    if all(node.kindOf(name) in ("i", "f", "s") for name in node.attributeNames()):
        return ", ".join(
            f"{name}={literal(getattr(node, node.kindOf(name))(name))[1]}" for name in node.attributeNames()
        )
    # Types and members of enums, which PyTorch prints whole.
    return str(node).partition(node.kind() + "[")[2].partition("](")[0]
