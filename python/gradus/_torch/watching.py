"""Watches a model while `torch.export` traces it, for what that would refuse or silently drop."""

import builtins
import inspect
import random
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction

from . import origins

# The message of the assertion that stands in a trace where Python has branched on the data.
DECISION = "gradus.decision"
MOST_PATHS = 32

# PyTorch reads the lengths to find this operator's shapes, which it cannot do in a trace.
STAND_INS = torch.library.Library("gradus_stand_in", "FRAGMENT")
STAND_INS.define(
    "ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank, "
    "int reduction, bool zero_infinity) -> Tensor"
)


@torch.library.register_fake("gradus_stand_in::ctc_loss", lib=STAND_INS)
def _ctc_loss_shape(
    x: Tensor, _targets: Tensor, _a: Tensor, _b: Tensor, _blank: int, reduction: int, _z: bool
) -> Tensor:
    return x.new_empty(() if reduction else x.shape[1:-1])


def _ctc_loss(*args: Any, **kwargs: Any) -> Tensor:
    bound = inspect.signature(nn.functional.ctc_loss).bind(*args, **kwargs)
    bound.apply_defaults()
    x, targets, input_lengths, target_lengths, blank, reduction, zero_infinity = bound.args
    lengths = (given if isinstance(given, Tensor) else torch.tensor(given) for given in (input_lengths, target_lengths))
    code = ["none", "mean", "sum"].index(reduction)
    return torch.ops.gradus_stand_in.ctc_loss(x, targets, *lengths, blank, code, zero_infinity)


def _set_data(tensor: Tensor, data: Tensor) -> None:
    with torch.no_grad():
        tensor.copy_(data)


def _refuse_hook(*_: object) -> None:
    raise origins.error_at(origins.of_caller(), "a gradient hook is Python, and cannot be exported")


_REPLACEMENTS: dict[object, Callable[..., Any]] = {
    Tensor.data.__get__: Tensor.detach,
    Tensor.data.__set__: _set_data,
    Tensor.register_hook: _refuse_hook,
    nn.functional.ctc_loss: _ctc_loss,
}


def _symbolic_len(sized: Any) -> Any:
    """Python's `len` makes an `int` of a size, which would fix it."""
    return sized.shape[0] if isinstance(sized, Tensor) and sized.dim() else builtins.len(sized)


def too_many_paths(origin: str) -> Exception:
    return origins.error_at(
        origin,
        f"the data decide this Python branch or loop, and there are more than {MOST_PATHS} ways through the model; "
        "write it with torch.cond, torch.while_loop or torch.where, or turn it off (layerdrop=0)",
    )


class SizeFixedByLen(BaseException):
    """The trace must start again, with another `len` among the globals that are this exception's argument."""


def _python_random_state() -> object:
    _, keys, *rest = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), rest


@contextmanager
def _refusing_python_randomness() -> Iterator[None]:
    state = _python_random_state()
    try:
        yield
    finally:
        # Also where the trace has failed, since that mostly follows from the draw.
        if _python_random_state() != state:
            raise origins.error_at(
                "",
                "the model draws from Python's or NumPy's random numbers, and a graph would repeat one draw for ever; "
                "draw with PyTorch's functions, or turn that part off (SpecAugment: apply_spec_augment=False)",
            )


def _mark_new_nodes() -> None:
    """`torch.export` keeps only the lines of functions named `forward`."""
    mode, origin = get_proxy_mode(), ""
    for node in reversed(mode.tracer.graph.nodes) if mode else ():
        if node.op == "placeholder" or "custom" in node.meta:
            return
        origin = origin or origins.of_caller()
        origins.mark(node, origin)


class Watcher(TorchFunctionMode):
    """Where Python branches on the data it takes the `planned` sides in turn, and after those the false ones."""

    def __init__(self, planned: Sequence[bool]) -> None:
        super().__init__()
        self.decisions: list[str] = []  # the origin of each
        self.conditions: dict[Any, str] = {}  # what the model's code has assumed of the sizes, and where
        self.operands: dict[int, Tensor] = {}
        self._planned = planned
        self._uniform: dict[int, Tensor] = {}
        self._known: dict[object, tuple[object, bool]] = {}

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if torch.is_inference_mode_enabled():
            with torch.inference_mode(False), torch.no_grad():
                return self.__torch_function__(func, types, args, kwargs)
        if getattr(func, "__name__", "") != "__get__" or func.__self__.__name__ in ("data", "T", "mT"):
            self.operands.update((id(x), x) for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Tensor))
        if func in (Tensor.__bool__, Tensor.is_nonzero) and getattr(args[0], "constant", None) is None:
            return self._decide((id(args[0]), args[0]._version), args[0])
        if func is Tensor.__len__ and args[0].dim() and isinstance(args[0].shape[0], torch.SymInt):
            caller = next(frame for frame, _ in traceback.walk_stack(None) if frame.f_code is func.__code__).f_back
            if caller and origins.is_users(caller.f_code.co_filename) and "len" not in caller.f_globals:
                raise SizeFixedByLen(caller.f_globals)
        result = _REPLACEMENTS.get(func, func)(*args, **kwargs)
        _mark_new_nodes()
        if func is torch.rand:
            self._uniform[id(result)] = result
        # Layer drop at the rate 0.
        is_draw = func in (Tensor.lt, Tensor.__lt__) and id(args[0]) in self._uniform and args[0]._version == 0
        if is_draw and isinstance(args[-1], int | float) and args[-1] <= 0:
            self._known[id(result), result._version] = result, False
        return result

    def _decide(self, key: object, condition: Any) -> bool:
        if key not in self._known:
            marked = condition if isinstance(condition, Tensor) else torch.scalar_tensor(condition, dtype=torch.bool)
            torch.ops.aten._assert_async.msg(marked, DECISION)
            index = len(self.decisions)
            if index == MOST_PATHS:
                raise too_many_paths(origins.of_caller())
            self.decisions.append(origins.of_caller())
            self._known[key] = condition, index < len(self._planned) and self._planned[index]
        return self._known[key][1]

    @contextmanager
    def watching(self, users_of_len: Iterable[dict[str, Any]]) -> Iterator[None]:
        evaluate = torch.SymBool.__bool__

        def branch(condition: torch.SymBool) -> bool:
            if not origins.is_model_code(sys._getframe(1).f_code.co_filename):
                return bool(evaluate(condition))
            expression = condition.node.expr
            if has_free_unbacked_symbols(condition):
                return self._decide(expression, condition)
            holds = bool(evaluate(condition))
            self.conditions.setdefault(expression if holds else ~expression, origins.of_caller())
            return holds

        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(torch.SymBool, "__bool__", branch))
            # Recomputing changes no number, and Gradus plans the memory itself.
            call_at_once = staticmethod(lambda function, _keeps_random_state, *args: function(*args))
            stack.enter_context(mock.patch.object(CheckpointFunction, "apply", call_at_once))
            for scope in users_of_len:
                scope["len"] = _symbolic_len
                stack.callback(scope.pop, "len")
            stack.enter_context(_refusing_python_randomness())
            with self:
                yield


def refuse_custom_gradients(results: Iterable[object]) -> None:
    """`torch.export` records the `forward` of an autograd function, and forgets its `backward`."""
    pending = [result.grad_fn for result in results if isinstance(result, Tensor)]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        pending += [source for source, _ in node.next_functions]
        function = getattr(node, "_forward_cls", None)
        if function is None or function.__module__.startswith("torch._") or "gradus_stand_in" in function.__name__:
            continue
        code = inspect.unwrap(function.backward).__code__
        raise origins.error_at(
            f"{code.co_filename}:{code.co_firstlineno}",
            f"{function.__name__} has a backward of its own, which is Python and cannot be exported; write it with "
            "PyTorch's operators, as in `x + (f(x) - x).detach()` for the value of f with the gradient of x",
        )
