"""The graph of a module, be that Python or TorchScript."""

import copy
import re
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._export import Loss
from .._native import Error
from . import origins
from .calls import Call, modes_of, modules_of, roots_of
from .program import Program, Shapes, free_axes_of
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


class Capture:
    """The graph of a module for one form of call. The subclasses fill it."""

    def __init__(self, model: nn.Module, call: Call | None, tensors: ModelTensors) -> None:
        self._model, self._call, self._builder = model, call, Builder()
        self._examples = call.examples(float_type_of(model)) if call else {}
        # An input with a tensor's name would take that tensor.
        taken = tensors.names | tensors.ties.keys()
        self.inputs = [Value(type_of(x), name + "_" * (name in taken)) for name, x in self._examples.items()]
        self._opening = Block()
        self._program: Program | None = None  # what follows the opening, from `torch.export`

    def takes(self, call: Call) -> bool:
        def form(call: Call) -> object:
            dtypes = [(name, x.dtype, x.dim()) for name, x in call.examples(float_type_of(self._model)).items()]
            return dtypes, repr(call.constants)

        return self._call is not None and form(call) == form(self._call)

    def _program_shapes(self, shapes: Shapes) -> Shapes:
        return shapes

    def covers(self, shapes: Shapes) -> bool:
        return not self._program or self._program.covers(self._program_shapes(shapes))

    def cover(self, shapes: Shapes, free: Collection[Axis]) -> None:
        if self._program:
            self._program.cover(self._program_shapes(shapes), free)

    def cover_widely(self, axes: Collection[int]) -> None:
        if self._program:
            self._program.cover_widely(self._program_shapes([x.shape for x in self._examples.values()]), axes)

    def text(self) -> str:
        body = self._program.body() if self._program else Block(results=self._opening.results)
        return self._builder.text(self.inputs, Block([], self._opening.nodes + body.nodes, body.results))


class _PythonCapture(Capture):
    def __init__(
        self, model: nn.Module, loss: Loss | None, call: Call, tensors: ModelTensors, training: Collection[nn.Module]
    ) -> None:
        super().__init__(model, call, tensors)
        dtypes = [example.dtype for example in self._examples.values()]
        self._program = Program(model, loss, call, dtypes, training, tensors, self._builder, self.inputs)


class _ScriptCapture(Capture):
    """TorchScript holds for all sizes. Only a loss function is traced, on the script's result and the target."""

    def __init__(
        self,
        model: nn.Module,
        loss: Loss | None,
        call: Call | None,
        tensors: ModelTensors,
        training: Collection[nn.Module],
    ) -> None:
        super().__init__(model, call, tensors)
        converter = ScriptConverter(model, tensors, self._builder, training)
        if call is None:
            self.inputs = converter.declared_inputs()
        target: Any
        args, kwargs, target = call.with_arrays(self.inputs) if call else (self.inputs, {}, None)
        self._opening = converter.convert(args, kwargs)
        if loss is None:
            return
        pair = self._loss_arguments([example.shape for example in self._examples.values()])
        if not all(isinstance(argument, Tensor) for argument in pair):
            raise origins.error_at("", "with TorchScript, a loss function takes one tensor and one target")
        identity, inputs = nn.Identity(), [*self._opening.results, target]
        call, dtypes = Call(identity, pair, {}, has_target=True), [argument.dtype for argument in pair]
        self._program = Program(identity, loss, call, dtypes, training, tensors, self._builder, inputs)

    def _loss_arguments(self, shapes: Shapes) -> tuple[Tensor, Tensor]:
        """Runs a copy of the model, since a run may change the buffers and draw random numbers."""
        assert self._call is not None
        examples = zip(shapes, self._examples.values(), strict=True)
        args, kwargs, target = self._call.with_arrays([torch.zeros(tuple(s), dtype=x.dtype) for s, x in examples])
        with torch.no_grad(), torch.random.fork_rng([]):
            return copy.deepcopy(self._model).eval()(*args, **kwargs), target

    def _program_shapes(self, shapes: Shapes) -> Shapes:
        return [argument.shape for argument in self._loss_arguments(shapes)]

    def cover(self, shapes: Shapes, free: Collection[Axis]) -> None:
        if self._program:
            super().cover(shapes, free_axes_of(self._program_shapes(shapes), [0]))


def capture_of(
    model: nn.Module, loss: Loss | None, call: Call | None, tensors: ModelTensors, modes: Sequence[bool] | None = None
) -> Capture:
    """`modes` has each module's `training` for the graph's training mode, by default the present one."""
    modules = modules_of(roots_of(model, loss))
    training = {module for module, mode in zip(modules, modes or modes_of(modules), strict=True) if mode}
    if call is None or isinstance(model, torch.jit.ScriptModule):
        return _ScriptCapture(model, loss, call, tensors, training)
    return _PythonCapture(model, loss, call, tensors, training)
