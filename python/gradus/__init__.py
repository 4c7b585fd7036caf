"""Trains PyTorch models, and graphs exported from them, with a compiled training step."""

from ._export import Exported, ExportError, export
from ._native import Error, version
from ._trainer import Trainer

__all__ = ["Error", "ExportError", "Exported", "Trainer", "export"]
__version__ = version()
del version
