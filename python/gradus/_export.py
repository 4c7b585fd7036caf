"""Exporting, as far as it needs no PyTorch."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._native import Error

if TYPE_CHECKING:
    import torch

PathLike: TypeAlias = str | os.PathLike[str]
Loss: TypeAlias = Callable[[Any, Any], Any]


class ExportError(Error):
    """A model has something that a graph cannot hold."""


class Exported(NamedTuple):
    """The files of an exported model."""

    graph: Path
    params: Path
    buffers: Path

    @classmethod
    def within(cls, directory: PathLike) -> "Exported":
        return cls(*(Path(directory, name) for name in ("graph.ir", "params.safetensors", "buffers.safetensors")))


def export(
    model: "torch.nn.Module | PathLike",
    example: Any,
    path: PathLike,
    *,
    kwargs: Mapping[str, Any] | None = None,
    loss: Loss | None = None,
    free_axes: Collection[int] = (0,),
) -> Exported:
    """Writes graph.ir, params.safetensors and buffers.safetensors into the directory `path`.

    model: a module, or the path of a TorchScript archive.
    example: one batch: a tuple or list of positional arguments, a dict of keyword arguments, or one tensor. Only its
        types and sizes matter. TorchScript needs none.
    kwargs: keyword arguments, beside positional ones.
    loss: makes the graph's first result `loss(model(*example[:-1]), example[-1])`.
    free_axes: the dimensions of the inputs that may have other sizes than in the example.
    """
    from ._torch.files import export_model

    return export_model(model, example, Path(path), kwargs or {}, loss, free_axes)
