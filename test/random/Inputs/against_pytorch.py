"""Compares gradus-run with PyTorch on random programs: against_pytorch.py BIN_FOLDER FIRST-LAST

Every backend expands an operator by the same formula, so only PyTorch can show that one is wrong.
"""

import collections
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from eager import Interpreter
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]

DTYPES = {
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Short": torch.int16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Float": torch.float32,
    "Double": torch.float64,
}
# The coarsest type in a program decides. Each is a share of a result's largest element.
TOLERANCES = {"BFloat16": 3e-2, "Half": 4e-3, "Float": 2e-5, "Double": 1e-10}


def make_inputs(text: str) -> Tensors:
    """Values that follow the rules in Writer.h."""
    inputs = {}
    for name, kind, listed in re.findall(r"%(\w+) : (\w+)\(([^)]*)\)", re.findall(r"^graph.*", text, re.MULTILINE)[0]):
        sizes, dtype = [int(size) for size in listed.split(",") if size], DTYPES[kind]
        if dtype.is_floating_point:
            values = torch.rand(sizes, dtype=torch.float64) * 2 - 1
            is_matrix = name.startswith("w") and len(sizes) > 1 and values.numel()
            values *= 2 / values[0].numel() ** 0.5 if is_matrix else 1.5
        elif "_of" in name or dtype == torch.bool:
            values = torch.randint(int(name.partition("_of")[2] or 2), sizes)
        else:
            values = torch.randint(-9, 10, sizes)
        inputs[name] = values.to(dtype)
    return inputs


def run_pytorch(text: str, inputs: Tensors) -> Tensors:
    """The results and buffers, and if the only result could be a loss, its gradients."""
    own = {name: tensor.clone() for name, tensor in inputs.items()}
    has_loss = re.search(r"(%\w+) : (Float|Double)\(\) = .*\n  return \(\1\)", text)
    trained = {name: x for name, x in own.items() if has_loss and x.is_floating_point() and "buffer" not in name}
    for tensor in trained.values():
        tensor.requires_grad_()
    # A later write in place must not reach what the backward pass has saved.
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        results = Interpreter(text).run(list(own.values()))
    wanted = {f"output.{number}": result for number, result in enumerate(results)}
    if trained and results[0].requires_grad:
        gradients = torch.autograd.grad(results[0], list(trained.values()), materialize_grads=True)
        wanted |= {f"grad.{name}": gradient.to_dense() for name, gradient in zip(trained, gradients, strict=True)}
    return wanted | {name: tensor for name, tensor in own.items() if "buffer" in name}


def describe_difference(wanted: torch.Tensor, found: torch.Tensor, tolerance: float) -> str:
    if (wanted.dtype, wanted.shape) != (found.dtype, found.shape):
        return f"is {found.dtype} {list(found.shape)}, not {wanted.dtype} {list(wanted.shape)}"
    if not wanted.numel():
        return ""
    # A gradient that cancels to zero keeps the rounding of its terms.
    scale = max(float(wanted.double().nan_to_num(0, 0, 0).abs().max()), 0.1) if wanted.is_floating_point() else 0
    wrong = ~torch.isclose(found.double(), wanted.double(), 0, tolerance * scale, equal_nan=True)
    if not wrong.any():
        return ""
    return f"differs at {int(wrong.sum())} of {wrong.numel()}, first with {found[wrong][0]}, not {wanted[wrong][0]}"


def in_double(text: str) -> str:
    """The same program with `Double` for every floating input and conversion."""
    text = re.sub(r": (BFloat16|Half|Float)(\([^)]*\))(?! = aten::(full|linspace|logspace)\()", r": Double\2", text)
    for code in re.findall(r"aten::to\(%\w+, (%\w+)", text):
        text = re.sub(rf"({code} : int = prim::Constant.value=)(5|6|15)]", r"\g<1>7]", text)
    return text


def compare(text: str, seed: int, tools: Path, folder: Path) -> str:
    torch.manual_seed(seed)
    inputs = make_inputs(text)
    wanted = run_pytorch(text, inputs)
    save_file(inputs, folder / "inputs")
    command = [str(tools / "gradus-run"), "-", "--backend=reference", "--threads=1"]
    command += [f"--inputs={folder}/inputs", f"--outputs={folder}/outputs"]
    if trained := [name.removeprefix("grad.") for name in wanted if name.startswith("grad.")]:
        command.append("--grad=" + ",".join(trained))
    run = subprocess.run(command, input=text, capture_output=True, text=True)
    if run.returncode:
        return run.stderr
    found = inputs | load_file(folder / "outputs")
    tolerance = next((share for kind, share in TOLERANCES.items() if f": {kind}(" in text), 0)
    differences = ((name, describe_difference(tensor, found[name], tolerance)) for name, tensor in wanted.items())
    return next((f"{name} {difference}" for name, difference in differences if difference), "")


def main(tools: Path, seeds: str, folder: Path) -> int:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts: collections.Counter[str] = collections.Counter()
    printed = subprocess.check_output([str(tools / "gradus-random"), "print", seeds], text=True)
    for text in printed.split("# -----\n")[1:]:
        seed = int(text.split()[2])
        if "aten::dropout" in text or re.search(r"value=0.250000.*\n.*\n.*aten::scaled_dot", text):
            counts["draw random numbers"] += 1
            continue
        try:
            difference = compare(text, seed, tools, folder)
            outcome = "differ" if difference else "agree"
            if difference and " differs at " in difference and not compare(in_double(text), seed, tools, folder):
                outcome = "differ, but not in Double"
        except (RuntimeError, IndexError, ValueError) as refusal:
            outcome, difference = "have no answer from PyTorch", str(refusal).splitlines()[0]
        if difference:
            print(f"seed {seed} is among those that {outcome}: {difference}", flush=True)
        counts[outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return 1 if counts["differ"] else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2], Path(scratch)))
