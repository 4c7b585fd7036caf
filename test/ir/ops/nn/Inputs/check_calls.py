"""Checks the operator calls in a test file, one a line, against the values that PyTorch gave for them.

    check_calls.py FILE.test            runs each call through gradus-run on both backends, with its gradients
    check_calls.py --record FILE.test   writes Inputs/FILE.jsonl anew; needs PyTorch

A call is an `aten::` operator in Python's syntax. `real(2, 3)` is a Float tensor of fixed, irregular values and
`of([...])` one of the values given; both get a gradient. `fixed([...])` is a Float, Long or Bool tensor that gets none.
After `# error:` stands a part of the diagnostic that the call must give; PyTorch must refuse it too.
"""

import ast
import json
import math
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[3] / "Inputs"))
import write_tensors  # noqa: E402

TOLERANCE = 2e-5
SCALAR_TYPES = {bool: "bool", int: "int", float: "float", str: "str"}


@dataclass
class Input:
    values: object
    has_gradient: bool

    def dtype(self):
        kind = type(write_tensors.flatten(self.values)[0])
        return "F32" if self.has_gradient else {bool: "BOOL", int: "I64", float: "F32"}[kind]


def irregular(shape, seed):
    """Nested lists of multiples of 1/64 in [-2, 2]."""
    if not shape:
        return round(128 * math.sin(seed * seed * 0.37 + seed)) / 64
    return [irregular(shape[1:], seed * shape[0] + index + 1) for index in range(shape[0])]


class Call:
    def __init__(self, text):
        tree = ast.parse(text, mode="eval").body
        self.name = tree.func.id
        self.inputs = []
        self.arguments = [self.read(node) for node in tree.args]

    def read(self, node):
        if isinstance(node, ast.List):
            return [self.read(item) for item in node.elts]
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        given = [json.loads(ast.unparse(item).lower().replace("inf", "Infinity")) for item in node.args]
        values = irregular(given, len(self.inputs) + 1) if node.func.id == "real" else given[0]
        self.inputs.append(Input(values, node.func.id != "fixed"))
        return self.inputs[-1]

    def number(self, tensor):
        return next(index for index, other in enumerate(self.inputs) if other is tensor)


def graph_of(call, result_count, weighted):
    """The call, and as a loss the sum of its results' products with `%w0`, `%w1`, ..."""
    lines = []

    def define(kind, expression):
        lines.append(f"  %v{len(lines)} : {kind} = {expression}")
        return f"%v{len(lines) - 1}"

    def type_of(argument):
        if isinstance(argument, list):
            return (type_of(argument[0]) if argument else "int") + "[]"
        return "Tensor" if isinstance(argument, Input) else SCALAR_TYPES[type(argument)]

    def value_of(argument):
        if argument is None:
            return define("NoneType", "prim::Constant()")
        if isinstance(argument, Input):
            return f"%x{call.number(argument)}"
        if isinstance(argument, list):
            return define(type_of(argument), f"prim::ListConstruct({', '.join(map(value_of, argument))})")
        literal = json.dumps(int(argument) if isinstance(argument, bool) else argument)
        return define(type_of(argument), f"prim::Constant[value={literal}]()")

    results = [f"%y{index}" for index in range(result_count)]
    lines.append(f"  {', '.join(results)} = aten::{call.name}({', '.join(map(value_of, call.arguments))})")
    loss = None
    for index in weighted:
        term = define("Tensor", f"aten::sum({define('Tensor', f'aten::mul(%y{index}, %w{index})')})")
        loss = define("Tensor", f"aten::add({loss}, {term})") if loss else term
    inputs = [f"%x{index}" for index in range(len(call.inputs))] + [f"%w{index}" for index in weighted]
    returned = ([loss] if loss else []) + results
    return "\n".join([f"graph({', '.join(inputs)}):", *lines, f"  return ({', '.join(returned)})", ""])


def read_tensors(path):
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        layout = f"<{math.prod(entry['shape'])}{write_tensors.CODES[entry['dtype']]}"
        yield (
            name,
            [entry["dtype"], entry["shape"], struct.unpack_from(layout, content, start + entry["data_offsets"][0])],
        )


def difference(name, got, wanted):
    if got is None or got[:2] != wanted[:2]:
        return f"{name} is {got and got[:2]}, not {wanted[:2]}"
    scale = max([1, *(abs(value) for value in wanted[2] if math.isfinite(value))])
    for index, (a, b) in enumerate(zip(got[2], wanted[2], strict=True)):
        if not (a == b or abs(a - b) <= TOLERANCE * scale or (math.isnan(a) and math.isnan(b))):
            return f"element {index} of {name} is {a}, not {b}"
    return None


def check(call, error, expected, backend, folder):
    """What is wrong, or None."""
    weighted = expected["weighted"]
    (folder / "call.ir").write_text(graph_of(call, expected["results"], weighted))
    entries = [f"x{index}={x.dtype()}:{json.dumps(x.values)}" for index, x in enumerate(call.inputs)]
    for index in weighted:
        entries.append(f"w{index}=F32:{json.dumps(irregular(expected['tensors'][f'output.{index + 1}'][1], index))}")
    write_tensors.main(folder / "in", *entries)
    command = ["gradus-run", "call.ir", "--inputs=in", "--outputs=out", f"--backend={backend}"]
    if wanted := [name.removeprefix("grad.") for name in expected["tensors"] if name.startswith("grad.")]:
        command.append("--grad=" + ",".join(wanted))
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != (1 if error else 0) or error not in done.stderr:
        return f"exit {done.returncode}: {done.stderr}"
    outputs = {} if error else dict(read_tensors(folder / "out"))
    problems = (difference(name, outputs.get(name), tensor) for name, tensor in expected["tensors"].items())
    return next(filter(None, problems), None)


def record(call, error):
    import torch

    def tensor_of(x):
        dtype = {"F32": torch.float64, "I64": torch.int64, "BOOL": torch.bool}[x.dtype()]
        return torch.tensor(x.values, dtype=dtype, requires_grad=x.has_gradient)

    def convert(argument):
        if isinstance(argument, list):
            return [convert(item) for item in argument]
        return tensors[call.number(argument)] if isinstance(argument, Input) else argument

    def entry(tensor):
        values = [float(f"{v:.7g}") if isinstance(v, float) else v for v in tensor.flatten().tolist()]
        return ["F32" if tensor.is_floating_point() else "I64", list(tensor.shape), values]

    tensors = [tensor_of(x) for x in call.inputs]
    operator = getattr(torch.ops.aten, call.name)
    schema = getattr(operator, operator.overloads()[0])._schema
    positional = [a for a in schema.arguments if not a.kwarg_only]
    arguments = convert(call.arguments)
    keywords = dict(zip([a.name for a in schema.arguments if a.kwarg_only], arguments[len(positional) :], strict=False))
    found = {"results": len(schema.returns), "weighted": [], "tensors": {}}
    try:
        results = operator(*arguments[: len(arguments) - len(keywords)], **keywords)
    except (RuntimeError, IndexError, ValueError):
        if error:
            return found
        raise
    if error:
        sys.exit(f"PyTorch accepts this call of {call.name}: {error}")
    results = list(results) if isinstance(results, tuple) else [results]
    found["weighted"] = [index for index, result in enumerate(results) if result.is_floating_point()]
    sum((results[i] * torch.tensor(irregular(results[i].shape, i))).sum() for i in found["weighted"]).backward()
    # The later results of embedding_bag are PyTorch's scratch space.
    for index, result in enumerate(results[:1] if call.name == "embedding_bag" else results):
        found["tensors"][f"output.{index + 1}"] = entry(result)
    for index, (x, tensor) in enumerate(zip(call.inputs, tensors, strict=True)):
        if tensor.grad is not None:
            found["tensors"][f"grad.x{index}"] = entry(tensor.grad)
        elif not torch.equal(tensor, tensor_of(x)):
            found["tensors"][f"x{index}"] = entry(tensor)
    return found


def main():
    path = Path(sys.argv[-1])
    recorded = HERE / f"{path.stem}.jsonl"
    lines = [line.partition("# error:") for line in path.read_text().splitlines() if line and not line.startswith("#")]
    calls = [(text.strip(), error.strip()) for text, _, error in lines]
    if "--record" in sys.argv:
        entries = [{"call": text, **record(Call(text), error)} for text, error in calls]
        recorded.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries))
        return 0
    expected = {entry["call"]: entry for entry in map(json.loads, recorded.read_text().splitlines())}
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for text, error in calls:
            for backend in ("reference", "cpu"):
                if problem := check(Call(text), error, expected[text], backend, Path(folder)):
                    print(f"{text}\n  on {backend}: {problem}")
                    failures += 1
    return 1 if failures or not calls else 0


if __name__ == "__main__":
    sys.exit(main())
