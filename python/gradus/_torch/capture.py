"""The graph of a module, be that Python or TorchScript."""

import copy
import re
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from .._export import Loss
from .._native import Error
from . import origins
from .calls import Call, roots_of
from .program import Program, Shapes
from .script import ScriptConverter
from .sizes import Axis
from .tensors import ModelTensors, type_of
from .text import Block, Builder, Value

GRAPH_NAME = "<exported graph>"


def explained(error: Error, text: str) -> str:
    """An error in the graph `text`, at the user's line that the node came from."""
    place = re.match(re.escape(GRAPH_NAME) + r":(\d+):\d+: error: (.*)", str(error))
    if not place:
        return str(error)
    origin = re.search(r" # ([^#]*:\d+)$", text.split("\n")[int(place[1]) - 1])
    return f"{origin[1]}: {place[2]}" if origin else place[2]


def float_type_of(model: nn.Module) -> torch.dtype:
    return next((tensor.dtype for tensor in model.parameters() if tensor.is_floating_point()), torch.float32)


class _LossAlone(nn.Module):
    def forward(self, output: Tensor) -> Tensor:
        return output


class Capture:
    """`modes` has each module's `training` for the graph's training mode. TorchScript needs no call."""

    def __init__(
        self, model: nn.Module, loss: Loss | None, call: Call | None, tensors: ModelTensors, modes: Sequence[bool]
    ) -> None:
        self._model, self._call, self._builder = model, call, Builder()
        modules = [module for root in roots_of(model, loss).values() for module in root.modules()]
        training = {module for module, mode in zip(modules, modes, strict=True) if mode}
        self._examples = call.examples(float_type_of(model)) if call else {}
        # An input with a tensor's name would take that tensor.
        taken = tensors.names | tensors.ties.keys()
        self.inputs = [Value(type_of(x), name + "_" * (name in taken)) for name, x in self._examples.items()]
        self._program: Program | None = None
        self._script = Block()
        dtypes = [example.dtype for example in self._examples.values()]
        if not isinstance(model, torch.jit.ScriptModule):
            assert call is not None
            self._program = Program(model, loss, call, dtypes, training, tensors, self._builder, self.inputs)
            return
        converter = ScriptConverter(model, tensors, self._builder, training)
        if call is None:
            self.inputs = converter.declared_inputs()
            self._script = converter.convert(self.inputs, {})
            return
        args, kwargs, target = call.with_arrays(self.inputs)
        self._script = converter.convert(args, kwargs)
        if loss is not None:
            operands = [*self._script.results, target]
            if [value.type[-1] for value in operands] not in ([")", ")"], ["r", ")"]) or operands[0].type[0] == "(":
                raise origins.error_at("", "with TorchScript, a loss function takes one tensor and one target")
            self._target = self.inputs.index(target)
            pair = [self._script_output(), list(self._examples.values())[self._target]]
            alone = _LossAlone()
            self._program = Program(
                alone,
                loss,
                Call(alone, pair, {}, True),
                [x.dtype for x in pair],
                training,
                tensors,
                self._builder,
                operands,
            )

    def _script_output(self, shapes: Shapes | None = None) -> Tensor:
        """Runs a copy, since a run may change the buffers and draw random numbers."""
        assert self._call is not None
        examples = list(self._examples.values())
        shapes = shapes or [example.shape for example in examples]
        zeros = [torch.zeros(tuple(shape), dtype=x.dtype) for shape, x in zip(shapes, examples, strict=True)]
        args, kwargs, _ = self._call.with_arrays(zeros)
        with torch.no_grad(), torch.random.fork_rng([]):
            return copy.deepcopy(self._model).eval()(*args, **kwargs)

    def _traced_shapes(self, shapes: Shapes) -> Shapes:
        """Those of what `torch.export` sees: of TorchScript, only the loss function."""
        return [self._script_output(shapes).shape, shapes[self._target]] if self._script.results else shapes

    def takes(self, call: Call) -> bool:
        def form(call: Call) -> object:
            dtypes = [(name, x.dtype, x.dim()) for name, x in call.examples(float_type_of(self._model)).items()]
            return dtypes, repr(call.constants)

        return self._call is not None and form(call) == form(self._call)

    def covers(self, shapes: Shapes) -> bool:
        return not self._program or self._program.covers(self._traced_shapes(shapes))

    def cover(self, shapes: Shapes, free: Collection[Axis]) -> None:
        if self._program:
            self._program.cover(self._traced_shapes(shapes), {(0, 0), (1, 0)} if self._script.results else free)

    def cover_widely(self, axes: Collection[int]) -> None:
        if self._program:
            self._program.cover_widely(self._traced_shapes([x.shape for x in self._examples.values()]), axes)

    def text(self) -> str:
        body = self._program.body() if self._program else Block(results=self._script.results)
        return self._builder.text(self.inputs, Block([], self._script.nodes + body.nodes, body.results))
