"""Follows a `torch.optim` optimizer: its settings become options, and its schedulers set the rate."""

import math
import re
from collections.abc import Iterable
from typing import Any

import torch

from .._driver import Options, spelled
from .._native import Error, Session
from .snapshot import Snapshot
from .tensors import ModelTensors

# The settings that Gradus has, other than the two in which groups may differ.
_SETTINGS = {
    torch.optim.SGD: ("momentum", "dampening", "nesterov"),
    torch.optim.Adam: ("betas", "eps"),
    torch.optim.AdamW: ("betas", "eps"),
    torch.optim.Adagrad: ("eps",),
}
_LACKING = ("amsgrad", "maximize", "differentiable", "lr_decay", "initial_accumulator_value")


def _glob(name: str) -> str:
    return re.sub(r"[][*?{}\\]", r"\\\g<0>", name)


class Follower:
    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        if type(optimizer) not in _SETTINGS:
            raise Error(f"Gradus has SGD, Adam, AdamW and Adagrad, and not {type(optimizer).__name__}")
        if any(float(state.get("step", 1)) for state in optimizer.state.values() if state):
            raise Error("this optimizer has taken steps, and Gradus cannot take over its state; make a new one")
        self._optimizer = optimizer
        self._fixed = self._settings()
        self._bases = [float(group.get("initial_lr", group["lr"])) for group in optimizer.param_groups]
        self._rate = self._bases[0]
        self._snapshot: Snapshot | None = None
        # `load_state_dict` replaces the groups.
        self._first = optimizer.param_groups[0]
        # Or a scheduler would warn that it steps before the optimizer has.
        optimizer._opt_called = True

    def _settings(self) -> list[dict[str, Any]]:
        keys = (*_SETTINGS[type(self._optimizer)], *_LACKING, "weight_decay", "decoupled_weight_decay")
        return [{key: group.get(key) for key in keys} for group in self._optimizer.param_groups]

    def options(self, tensors: ModelTensors) -> Options:
        first, kind = self._fixed[0], type(self._optimizer)
        for group in self._fixed:
            for key, value in group.items():
                if key in _LACKING and value:
                    raise Error(f"Gradus's {kind.__name__} does not have {key}")
                if key != "weight_decay" and value != first[key]:
                    raise Error(f"parameter groups may differ in lr and weight_decay, but these differ in {key}")
        groups, untrained = [], {name for name in tensors.parameters if name in tensors.in_files}
        for group, base in zip(self._optimizer.param_groups, self._bases, strict=True):
            names = [tensors.name_of(parameter) or "" for parameter in group["params"]]
            if not tensors.parameters.issuperset(names):
                raise Error("the optimizer has a tensor that is no parameter of the model")
            untrained -= set(names)
            if (base, group["weight_decay"]) != (self._rate, first["weight_decay"]):
                groups += [f"{_glob(name)}:lr={base},weight-decay={group['weight_decay']}" for name in names]
        name = "adamw" if first["decoupled_weight_decay"] else kind.__name__.lower()
        settings = {key: first[key] for key in (*_SETTINGS[kind], "weight_decay") if first[key] is not False}
        settings |= {"betas": tuple(map(float, first["betas"]))} if "betas" in settings else {}
        return spelled(
            {"optimizer": name, "lr": self._rate, "param_group": groups, "freeze": sorted(map(_glob, untrained))}
            | settings
        )

    def set_rate(self, rate: float) -> None:
        for group, base in zip(self._optimizer.param_groups, self._bases, strict=True):
            group["lr"] = rate * (base / self._bases[0] if self._bases[0] else 1)

    def follow(self, session: Session) -> None:
        groups = self._optimizer.param_groups
        if self._snapshot and len(groups) == len(self._bases) and groups[0] is self._first and self._snapshot.holds():
            return
        if self._settings() != self._fixed:
            raise Error(
                "only the optimizer's lr can change in training (OneCycleLR and CyclicLR: cycle_momentum=False)"
            )
        rates = [float(group["lr"]) for group in groups]
        if not _are_proportional(rates, self._bases):
            raise Error("the parameter groups' rates must keep their ratios")
        if rates[0] != self._rate:
            session.set_learning_rate(rates[0])
            self._rate = rates[0]
        self._first = groups[0]
        # A rate that is a tensor changes in place.
        is_plain = not any(isinstance(group["lr"], torch.Tensor) for group in groups)
        self._snapshot = Snapshot((group, key) for group in groups for key in group) if is_plain else None


def _are_proportional(rates: list[float], bases: Iterable[float]) -> bool:
    first, *rest = bases
    if not first:
        return not any(rest) and len(set(rates)) == 1
    return all(
        math.isclose(rate * first, rates[0] * base, rel_tol=1e-9) for rate, base in zip(rates[1:], rest, strict=True)
    )
