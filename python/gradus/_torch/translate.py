"""Turns a traced program into nodes."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils import _pytree as pytree

from . import operators, origins
from .operators import aten
from .tensors import ELEMENT_TYPES, ModelTensors, require_supported, type_of
from .text import Block, Builder, Value, literal
from .tracing import Trace
from .watching import DECISION

_ENUMS = {
    **{dtype: code for dtype, (_, code) in ELEMENT_TYPES.items()},
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}
_NUMBER_TYPES = {torch.SymBool: "bool", torch.SymInt: "int", torch.SymFloat: "float"}
_MOST_TRIPS = 2**63 - 1


def operand(builder: Builder, given: Any, list_type: str = "") -> Value:
    """A value for an argument that is one already, a constant, or a list of them."""
    if isinstance(given, Value):
        return given
    if isinstance(given, list | tuple):
        if all(type(item) is int for item in given) and list_type in ("", "int[]"):
            return builder.typed_constant("int[]", str(list(given)))
        items = [operand(builder, item) for item in given]
        kinds = {item.type.partition("(")[0] for item in items}
        is_plain = kinds <= {"int", "float", "bool"}
        return builder.call("prim::ListConstruct", list_type or (f"{min(kinds)}[]" if is_plain else "Tensor[]"), *items)
    if isinstance(given, torch.device):
        return builder.typed_constant("Device", literal("cpu")[1])
    if given is None or isinstance(given, bool | int | float | str):
        return builder.constant(given)
    if given in _ENUMS:
        return builder.constant(_ENUMS[given])
    raise origins.error_at(builder.origin, f"Gradus has nothing like the argument {given}")


def _example(argument: Any) -> Any:
    return fx.node.map_arg(argument, lambda node: node.meta.get("val"))


def _is_floating(example: object) -> bool:
    return isinstance(example, Tensor) and example.is_floating_point()


class Translator:
    def __init__(self, builder: Builder, tensors: ModelTensors) -> None:
        self._builder, self._tensors = builder, tensors
        self._is_grad_enabled = True
        self._autocast: list[tuple[str, bool]] = []  # the device and state of each region that is open
        self._decomposing: list[OpOverload] = []
        # What follows from buffers and integers alone, such as a table of positions.
        self._exact: set[Value] = set()
        self._regions: dict[str, Callable[..., Any]] = {
            "cond": self._cond,
            "while_loop": self._while_loop,
            "wrap_with_set_grad_enabled": self._with_grad_mode,
            "wrap_with_autocast": self._with_autocast,
            "tag_activation_checkpoint": lambda body, *args, **_: self._run(body, args),
            "_set_grad_enabled": self._set_grad_enabled,
            "_enter_autocast": lambda device, _dtype=None, enabled=True, *_: self._autocast.append((device, enabled)),
            "_exit_autocast": lambda _region: self._autocast.pop(),
        }

    def translate(self, trace: Trace, inputs: Sequence[Value]) -> dict[str, Value]:
        program = trace.program
        assert program is not None
        held = program.state_dict | program.constants
        given = iter([*inputs, *trace.attributes])
        specs = program.graph_signature.input_specs
        args = [next(given) if spec.kind == InputKind.USER_INPUT else held[spec.target] for spec in specs]
        self._exact.update(value for value in inputs if not value.type.startswith(("Float", "Double", "Half", "BF")))
        results = self._run(program.graph_module, args)
        return {name: operand(self._builder, result) for name, result in zip(trace.results, results, strict=True)}

    def _run(self, module: fx.GraphModule, args: Sequence[Any]) -> Any:
        """Tensors among `args` are the model's, and are read where they are used."""
        values: dict[fx.Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), args, strict=True))

        def look_up(node: fx.Node) -> Any:
            value = values[node]
            if not isinstance(value, Tensor):
                return value
            is_literal = all(user.target is aten.lift_fresh_copy.default for user in node.users)
            read = self._tensors.read(self._builder, value, is_literal)
            if self._tensors.name_of(value) not in self._tensors.parameters:
                self._exact.add(read)
            return read

        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op == "call_function":
                self._move_to(node)
                values[node] = self._call(node, *fx.node.map_arg((node.args, node.kwargs), look_up))
        return fx.node.map_arg(module.graph.output_node().args[0], look_up)

    def _move_to(self, node: fx.Node) -> None:
        if self._decomposing:
            return
        self._builder.origin = origins.of_node(node) or self._builder.origin
        if modules := node.meta.get("nn_module_stack"):
            path = list(modules.values())[-1][0]
            self._builder.scope = path.removeprefix("model").lstrip(".")

    def _call(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        target, builder = node.target, self._builder
        if target is operator.getitem:
            return args[0][args[1]]
        if target in (aten._assert_async.msg, aten._assert_async.default, aten._assert_scalar.default):
            return self._assertion(node, *args)
        if isinstance(target, OpOverload):
            return None if operators.is_note(target) else self._operator(node, args, kwargs)
        if target in operators.NUMBER_OPERATORS:
            return self._emit(node, operators.NUMBER_OPERATORS[target], [operand(builder, arg) for arg in args])
        if target is torch.sym_ite:
            choices = (Block(results=[operand(builder, arg)]) for arg in args[1:])
            return builder.add(
                "prim::If", [operand(builder, args[0])], [self._type_of(_example(node), node)], "", *choices
            )[0]
        if target.__name__ in self._regions:
            return self._regions[target.__name__](*args, **kwargs)
        raise origins.error_at(builder.origin, f"Gradus does not have the operator {target.__name__}")

    def _type_of(self, example: Any, node: fx.Node) -> str:
        if isinstance(example, Tensor):
            require_supported(example, f"the result of {node.target}", self._builder.origin)
            return type_of(example)
        return "NoneType" if example is None else _NUMBER_TYPES.get(type(example)) or literal(example)[0]

    def _emit(self, node: fx.Node, kind: str, inputs: Sequence[Value], keeps_types: bool = False) -> Any:
        builder, example = self._builder, _example(node)
        attributes = "autocast=False" if keeps_types and any(map(_is_floating, pytree.tree_leaves(example))) else ""
        if not isinstance(example, list | tuple):
            [output] = builder.add(kind, inputs, [self._type_of(example, node)], attributes)
            output.name = node.name
            return output
        if len(node.target._schema.returns) == 1:
            kind, inputs, attributes = "prim::ListUnpack", builder.add(kind, inputs, ["Tensor[]"], attributes), ""
        return builder.add(kind, inputs, [self._type_of(part, node) for part in example], attributes)

    def _operator(self, node: fx.Node, args: Any, kwargs: Mapping[str, Any]) -> Any:
        op, builder = node.target, self._builder
        kind = operators.kind_of(op)
        if kind is None:
            return self._decomposed(node, args, kwargs)
        read = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, Value)]
        is_exact = all(value in self._exact or value.type in _NUMBER_TYPES.values() for value in read)
        if self._autocast and self._autocast[-1][1] and operators.is_autocast(op, self._autocast[-1][0]):
            args, kwargs = self._cast_for(node, (args, kwargs))

        parameters = op._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | dict(kwargs)
        while parameters and parameters[-1].name not in given:
            parameters = parameters[:-1]
        inputs = []
        for parameter in parameters:
            argument = given.get(parameter.name, parameter.default_value)
            declared = str(parameter.type)
            list_type = "Tensor?[]" if "Optional[Tensor]]" in declared else "Tensor[]" * ("List[Tensor]" in declared)
            inputs.append(operand(builder, argument, list_type))
        result = self._emit(node, kind, inputs, keeps_types=is_exact or bool(self._autocast))
        if is_exact:
            self._exact.update(pytree.tree_leaves(result))
        return result

    def _cast_for(self, node: fx.Node, arguments: Any) -> Any:
        """Autocast gives an operator's floating operands the type that its result then has."""
        dtype = pytree.tree_leaves(_example(node))[0].dtype

        def cast(value: Any, example: Any) -> Any:
            if not _is_floating(example) or example.dtype in (dtype, torch.float64):
                return value
            return self._builder.call("aten::to", "Tensor", value, operand(self._builder, dtype))

        return pytree.tree_map(cast, arguments, _example((node.args, node.kwargs)))

    def _decomposed(self, node: fx.Node, args: Any, kwargs: Mapping[str, Any]) -> Any:
        op, origin = node.target, self._builder.origin
        for result in pytree.tree_leaves(_example(node)):
            self._type_of(result, node)
        cause = None
        for formula in [] if op in self._decomposing else operators.formulas_of(op):
            length = len(self._builder.nodes)
            self._decomposing.append(op)
            try:
                traced = operators.trace_formula(formula, *_example((node.args, node.kwargs)))
                return self._run(traced, pytree.tree_leaves((args, kwargs)))
            except Exception as error:
                cause = error
                del self._builder.nodes[length:]
            finally:
                self._decomposing.pop()
        raise origins.error_at(origin, f"Gradus does not have the operator {op.name()}") from cause

    def _assertion(self, node: fx.Node, condition: Any, message: str = "an assertion fails") -> None:
        builder, example = self._builder, _example(node.args[0])
        # What is asserted of the inputs' sizes is among the trace's conditions.
        if not isinstance(example, Tensor) and not has_free_unbacked_symbols(example):
            return
        holds = builder.call("aten::Bool", "bool", condition)
        if message == DECISION:
            builder.add(DECISION, [holds], [])
            return
        with builder.block() as failing:
            builder.refuse(f"AssertionError: {message}")
        builder.add("prim::If", [holds], [], "", Block(), failing)

    def _set_grad_enabled(self, enabled: bool) -> None:
        self._is_grad_enabled = enabled
        self._builder.add("aten::set_grad_enabled", [self._builder.constant(enabled)], [])

    def _with_grad_mode(self, enabled: bool, body: fx.GraphModule, *args: Any) -> Any:
        former = self._is_grad_enabled
        self._set_grad_enabled(enabled)
        results = self._run(body, args)
        self._set_grad_enabled(former)
        return results

    def _with_autocast(self, device: str, _dtype: object, enabled: bool, _caches: object, body: Any, *args: Any) -> Any:
        self._autocast.append((device, enabled))
        results = self._run(body, args)
        self._autocast.pop()
        return results

    def _values(self, results: Any) -> list[Value]:
        return [operand(self._builder, result) for result in pytree.tree_leaves(results)]

    def _cond(self, condition: Any, if_true: Any, if_false: Any, args: Sequence[Any]) -> list[Value]:
        builder, blocks = self._builder, []
        test = builder.call("aten::Bool", "bool", operand(builder, condition))
        for body in (if_true, if_false):
            with builder.block() as block:
                block.results = self._values(self._run(body, args))
            blocks.append(block)
        return builder.add("prim::If", [test], [_loose(value) for value in blocks[0].results], "", *blocks)

    def _while_loop(self, condition: Any, body: Any, carried: Sequence[Any], args: Sequence[Any]) -> list[Value]:
        builder, initial = self._builder, self._values(carried)

        def test(values: Sequence[Value]) -> Value:
            return builder.call("aten::Bool", "bool", *self._values(self._run(condition, [*values, *args])))

        with builder.block(Value("int"), *(Value(_loose(value)) for value in initial)) as block:
            results = self._values(self._run(body, [*block.inputs[1:], *args]))
            block.results = [test(results), *results]
        return builder.add(
            "prim::Loop", [builder.constant(_MOST_TRIPS), test(initial), *initial], map(_loose, initial), "", block
        )


def _loose(value: Value) -> str:
    return value.type if value.type in _NUMBER_TYPES.values() else "Tensor"
