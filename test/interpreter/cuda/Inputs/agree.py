"""Runs a graph on the cuda and the reference backend and compares the results: agree.py GRAPH [FLAG...]

The inputs are random, by their declared types. An integer input %name.N is below N. They stay in the file `inputs`.
"""

import json
import math
import os
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

CODES = {"F16": "e", "F32": "f", "F64": "d", "I64": "q", "BOOL": "?"}
TYPES = {"Float": "F32", "Double": "F64", "Long": "I64"}
# Of the largest element of a tensor.
TOLERANCE = {"fp32": 2e-5, "fp16": 2e-3, "bf16": 2e-2}


def write_inputs(graph):
    header, data, source = {}, b"", random.Random(0)
    declared = re.search(r"^graph\((.*?)\):$", graph, re.S | re.M)[1]
    for name, limit, kind, sizes in re.findall(r"%(\w+)(?:\.(\d+))? : (\w+)\((.*?)\)", declared):
        shape = json.loads(f"[{sizes}]")
        values = [source.randrange(int(limit)) if limit else source.gauss(0, 1) for _ in range(math.prod(shape))]
        packed = struct.pack(f"<{len(values)}{CODES[TYPES[kind]]}", *values)
        header[name] = {"dtype": TYPES[kind], "shape": shape, "data_offsets": [len(data), len(data) + len(packed)]}
        data += packed
    text = json.dumps(header).encode()
    Path("inputs").write_bytes(struct.pack("<Q", len(text)) + text + data)


def elements(dtype, data):
    if dtype == "BF16":
        dtype, data = "F32", b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack("<" + CODES[dtype], data)]


def run(backend, arguments):
    command = ["gradus-run", *arguments, "--inputs=inputs", f"--outputs={backend}", f"--backend={backend}"]
    subprocess.run(command, check=True, env=os.environ | {"CUDA_STAND_IN_PTX": "."})
    blob = Path(backend).read_bytes()
    start = 8 + int.from_bytes(blob[:8], "little")
    header = {name: entry for name, entry in json.loads(blob[8:start]).items() if name != "__metadata__"}
    return {name: elements(e["dtype"], blob[start:][slice(*e["data_offsets"])]) for name, e in header.items()}


def main(arguments):
    write_inputs(Path(arguments[0]).read_text())
    if "--only-inputs" in arguments:
        return
    tolerance = TOLERANCE[next((a.split("=")[1] for a in arguments if a.startswith("--precision=")), "fp32")]
    expected, actual = run("reference", [a for a in arguments if a != "--tf32"]), run("cuda", arguments)
    assert expected and expected.keys() == actual.keys()
    for name, values in expected.items():
        allowed = tolerance * max(map(abs, values)) if isinstance(values[0], float) else 0
        for index, (want, got) in enumerate(zip(values, actual[name], strict=True)):
            if not abs(want - got) <= allowed:
                sys.exit(f"{name}[{index}] is {got}, and should be {want}")


main(sys.argv[1:])
