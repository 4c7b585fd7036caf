"""A model's graph: for both modes, and for all sizes that have been asked for."""

import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .._export import ExportError, Loss
from . import origins
from .calls import Call, modules_of, roots_of
from .paths import Body, Explorer, branch, name_results
from .sizes import LEAST_FREE_SIZE, Axis, Conditions
from .tensors import ModelTensors
from .text import Block, Builder, Value
from .tracing import Tracer

Shapes = Sequence[Sequence[int]]
# PyTorch traces with global state.
_TRACING = threading.RLock()


@dataclass
class _Variant:
    conditions: Conditions
    body: Body


def free_axes_of(shapes: Shapes, axes: Collection[int]) -> set[Axis]:
    """These axes of every input, unless it has 1 where the first input has more: that is there to be broadcast."""
    free = set()
    for axis in axes:
        sizes = {index: shape[axis] for index, shape in enumerate(shapes) if axis < len(shape)}
        free |= {(index, axis) for index, size in sizes.items() if size > 1 or size == next(iter(sizes.values()))}
    return free


@contextmanager
def _in_modes(modules: Collection[nn.Module], training: Collection[nn.Module]) -> Iterator[None]:
    modes = {module: module.training for module in modules}
    try:
        # Not `train()` and `eval()`, which a model may override to change its weights.
        for module in modes:
            module.training = module in training
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


class Program:
    """In the graph's training mode the modules `training` are in theirs, and in its evaluation mode none is."""

    def __init__(
        self,
        model: nn.Module,
        loss: Loss | None,
        call: Call,
        dtypes: Sequence[torch.dtype],
        training: Collection[nn.Module],
        tensors: ModelTensors,
        builder: Builder,
        inputs: Sequence[Value],
    ) -> None:
        self._model, self._loss, self._call, self._dtypes, self._training = model, loss, call, dtypes, training
        self._tensors, self._builder, self._inputs = tensors, builder, inputs
        self._variants: list[_Variant] = []

    def covers(self, shapes: Shapes) -> bool:
        return any(variant.conditions.hold(shapes) for variant in self._variants)

    def cover(self, shapes: Shapes, free: Collection[Axis]) -> str:
        """Traces the model for these shapes. Returns why the axes `free` have had to be fixed, if they have."""
        free = {(index, axis) for index, axis in free if shapes[index][axis] >= LEAST_FREE_SIZE}
        reason = ""
        try:
            self._variants.append(self._trace(shapes, free))
        except ExportError as error:
            if not free:
                raise
            reason = str(error)
        if not self.covers(shapes):
            self._variants.append(self._trace(shapes, ()))
        return reason

    def cover_widely(self, shapes: Shapes, axes: Collection[int]) -> None:
        """Frees these axes, for a graph that cannot be traced again, or warns that they are not free."""
        free = free_axes_of(shapes, axes)

        def resized(change: Callable[[int, int], int]) -> Shapes:
            return [
                [change(axis, size) if (index, axis) in free else size for axis, size in enumerate(shape)]
                for index, shape in enumerate(shapes)
            ]

        def cover_also(other: Shapes) -> str:
            try:
                return "" if self.covers(other) else self.cover(other, free)
            except ExportError as error:
                self._variants.append(
                    _Variant(Conditions(self._examples(other)), Body(error=error.with_traceback(None)))
                )
                return str(error)

        reason, far = self.cover(shapes, free), resized(lambda _, size: 12 * size)
        # A small example may have made some size 1, which PyTorch fixes.
        if not self.covers(far) and not reason:
            reason = cover_also(resized(lambda _, size: 6 * size))
        if not self.covers(far):
            warnings.warn(f"gradus.export cannot leave the sizes free: {reason or self._limits()}", stacklevel=5)
        cover_also(resized(lambda axis, size: size if axis else 1))

    def _examples(self, shapes: Shapes) -> list[Tensor]:
        pairs = zip(shapes, self._dtypes, strict=True)
        return [torch.empty(tuple(shape), dtype=dtype, device="meta") for shape, dtype in pairs]

    def _trace(self, shapes: Shapes, free: Collection[Axis]) -> _Variant:
        tracer = Tracer(self._model, self._loss, self._call, self._examples(shapes), free)
        conditions: list[Conditions] = []

        def explore(training: Collection[nn.Module]) -> Body:
            explorer = Explorer(self._builder, self._tensors, tracer, self._inputs)
            with _TRACING, _in_modes(modules_of(roots_of(self._model, self._loss)), training):
                body = explorer.explore()
            conditions.extend(explorer.conditions)
            return body

        body = explore(self._training)
        if self._training:
            try:
                evaluation = explore(())
            except ExportError as error:
                evaluation = Body(error=error.with_traceback(None))
            if self._text_of(body) != self._text_of(evaluation):
                body = branch(self._builder, self._builder.attribute("training", "bool"), body, evaluation)
        if body.error:
            message = f"the model raises {type(body.error).__name__}: {body.error}"
            raise origins.error_at(origins.of_exception(body.error), message) from body.error
        for other in conditions[1:]:
            conditions[0].include(other)
        return _Variant(conditions[0], body)

    def _text_of(self, body: Body) -> str:
        return self._builder.text(self._inputs, Block([], body.nodes, list(body.results.values())))

    def _limits(self) -> str:
        names = [value.name for value in self._inputs]
        return "the model was traced for " + "; or for ".join(v.conditions.describe(names) for v in self._variants)

    def body(self) -> Block:
        remedy = "give gradus.export an example of the other sizes, or more free_axes"
        body = Body(error=ValueError(f"{self._limits()}; {remedy}"))
        for variant in reversed(self._variants):
            with self._builder.block() as block:
                fits = variant.conditions.test(self._builder, self._inputs)
            body = branch(self._builder, fits, variant.body, body)
            body = Body(block.nodes + body.nodes, body.results, body.error)
        name_results(body)
        return Block([], body.nodes, list(body.results.values()))
