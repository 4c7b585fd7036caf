"""Finds the line of the user's code that something came from."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType

import torch
from torch import fx

from .._export import ExportError

TORCH = os.path.dirname(torch.__file__) + os.sep
_LIBRARIES = (TORCH, os.path.dirname(os.path.dirname(__file__)) + os.sep, "<eval_with_key>", "<frozen ")
_PYTHON = sysconfig.get_path("stdlib")


def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and (not file.startswith(_PYTHON) or "-packages" in file)


def is_model_code(file: str) -> bool:
    """Whether the file says what a model computes, as opposed to how PyTorch traces it."""
    return is_users(file) or file.startswith((TORCH + "nn" + os.sep, TORCH + "functional.py"))


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> str:
    return next((f"{f.f_code.co_filename}:{line}" for f, line in frames if is_users(f.f_code.co_filename)), "")


def of_caller() -> str:
    return _innermost(traceback.walk_stack(sys._getframe()))


def of_exception(error: BaseException) -> str:
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))


def mark(node: fx.Node, origin: str) -> None:
    node.meta["custom"] = {"origin": origin}


def of_node(node: fx.Node) -> str:
    return str(node.meta.get("custom", {}).get("origin", ""))


def error_at(origin: str, message: str) -> ExportError:
    return ExportError(f"{origin}: {message}" if origin else message)
