"""Gives the tools input that is too large. `w` and `x` in this folder hold the inputs of the graphs."""

import gzip
import os
import resource
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path

MIB = 2**20
CPU_SECONDS = 20
BACKENDS = ("--backend=reference", "--backend=cpu")
OPT = [["gradus-opt", "graph.ir", "--inputs=w", "--inputs=x", "--autodiff", "--plan-memory"]]
RUN = [["gradus-run", "graph.ir", "--inputs=w", "--inputs=x", "--grad=w", "--threads=2", each] for each in BACKENDS]
TRAIN = [["gradus-train", "graph.ir", "--params=w", "--data=x", "--threads=2", each] for each in BACKENDS]
Cap = tuple[int, int]
ADDRESSES, RESIDENT = (resource.RLIMIT_AS, 2048 * MIB), (resource.RLIMIT_RSS, 128 * MIB)


def refused(message: str, commands: Iterable[list[str]], cap: Cap | None = ADDRESSES) -> None:
    def limit() -> None:
        for kind, most in [(resource.RLIMIT_CPU, CPU_SECONDS), *([cap] if cap else [])]:
            resource.setrlimit(kind, (most, most))

    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, check=False, preexec_fn=limit)
        assert done.returncode == 1 and message in done.stderr, (message, command, done.returncode, done.stderr[:500])


def write_graph(body: str, **constants: object) -> None:
    """`body` computes %y."""
    constants = {"zero": 0, "one": 1, "yes": True, "no": False, **constants}
    lines = [f"%{name} = prim::Constant[value={value}]()" for name, value in constants.items()]
    text = "\n".join(["graph(%w : Float(1), %x : Float(1)):", *lines, body, "%loss = aten::sum(%y)", "return (%loss)"])
    Path("graph.ir").write_text(text)


def graph_refused(message: str, body: str, **constants: object) -> None:
    write_graph(body, **constants)
    refused(message, OPT + RUN + TRAIN)


def loops(depth: int, body: str = "aten::mul({}, %x)") -> str:
    """Nested loops of %trips each."""
    carried = ["%w", *(f"%h{level}" for level in range(depth))]
    results = ["%y", *(f"%y{level}" for level in range(depth))]
    heads = [f"{results[i]} = prim::Loop(%trips, %yes, {carried[i]}) block0(%i{i}, %h{i}):" for i in range(depth)]
    tails = [f"-> (%yes, {result})" for result in reversed(results[1:])]
    return "\n".join([*heads, f"{results[-1]} = {body.format(carried[-1])}", *tails])


def check_graphs() -> None:
    expand = "%e = aten::expand(%w, %sizes)\n"
    graph_refused("nested more than 256 deep", loops(257), trips=1)
    graph_refused("33 dimensions, and the limit is 32", "%y = aten::reshape(%w, %sizes)", sizes=[1] * 33)
    for sizes in ([2**48 + 1], [2**32, 2**32], [0, 2**62, 4], [2**63 - 1]):
        graph_refused("the limit is 2^48 elements", "%y = aten::expand(%w, %sizes)", sizes=sizes)
    graph_refused("more than 500000 steps", loops(30), trips=2)
    graph_refused("more than 500000 steps", "%y : int[] = aten::mul(%items, %times)", items=[1], times=2**62)
    tuples = "".join(f"%t{i + 1} : Any = prim::TupleConstruct(%t{i})\n" for i in range(201))
    graph_refused("nested more than 200 deep", tuples + "%y = aten::relu(%w)", t0=0)
    graph_refused("at most 262144", expand + "%y : Tensor[] = aten::unbind(%e)", sizes=[2**18 + 1])
    graph_refused("at most 1024", expand + "%y = aten::diff(%e, %order)", order=1025, sizes=[2000])
    for sizes in ([2**16 + 1], [2**40, 0]):
        graph_refused("more than 65536", expand + "%y : Any = prim::tolist(%e)", sizes=sizes)
    layer = (
        "%h = aten::expand(%w, %state)\n%m = aten::expand(%w, %matrix)\n%p : Tensor[] = prim::ListConstruct(%m, %m)\n"
    )
    layer += "%y, %last = aten::rnn_tanh(%e, %h, %p, %no, %one, %zero, %no, %no, %no)"
    graph_refused("from 1 to 16384", expand + layer, sizes=[2**14 + 1, 1, 1], state=[1, 1, 1], matrix=[1, 1])

    write_graph("=a::b()\n" * 2**22)
    refused("past the limit of 4194304 nodes", OPT)
    refused("out of memory", RUN[:1] + TRAIN[:1], RESIDENT)
    os.truncate("graph.ir", 2**40)
    refused("larger than the limit of 2 GiB", OPT + RUN + TRAIN)


def check_loops_stay() -> None:
    for depth, trips in ((1, 10**9), (1, 2**63 - 2), (3, 1000), (4, 200), (9, 10)):
        write_graph(loops(depth), trips=trips)
        command = ["gradus-opt", "graph.ir", "--specialize"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "prim::Loop" in text and text.count("gradus::mul") < 50_000, (depth, trips)


def check_memory() -> None:
    scans = "%e = aten::expand(%w, %sizes)\n%c = aten::cumsum(%e, %zero)\n%y = aten::cumsum(%c, %zero)"
    for cap, elements in (
        (None, 2**42),
        (ADDRESSES, 2**30),
        (RESIDENT, 2**26),
        ((resource.RLIMIT_DATA, 256 * MIB), 2**27),
    ):
        write_graph(scans, sizes=[elements])
        refused("out of memory: ", RUN + TRAIN, cap)

    # Each worker's share is too small to be noticed alone.
    write_graph(scans, sizes=[2**16])
    subprocess.run([*TRAIN[1][:4], "--hogwild=2"], stdout=subprocess.DEVNULL, check=True)
    refused("each of the 1024 Hogwild workers", [[*TRAIN[1][:4], "--hogwild=1024"]], RESIDENT)

    # Each result fits, and all do not.
    results = "".join(f"%r{i} = aten::add(%e, %c{i})\n" for i in range(40))
    listed = f"%all : Tensor[] = prim::ListConstruct({', '.join(f'%r{i}' for i in range(40))})\nreturn (%all)"
    numbers = "".join(f"%c{i} = prim::Constant[value={i + 1}]()\n" for i in range(40))
    head = f"graph(%w):\n{numbers}%sizes = prim::Constant[value=[{2**21}]]()\n%e = aten::expand(%w, %sizes)\n"
    Path("graph.ir").write_text(head + results + listed)
    refused("out of memory: ", [["gradus-run", "graph.ir", "--inputs=w", each] for each in BACKENDS], RESIDENT)

    # A size that comes from a huge constant is not computed while compiling.
    write_graph(
        "%i = aten::arange(%count)\n%c = aten::cumsum(%i, %zero)\n%k = aten::nonzero(%c)\n%y = aten::mul(%w, %k)",
        count=2**42,
    )
    subprocess.run(OPT[0], stdout=subprocess.DEVNULL, check=True)
    refused("out of memory: ", RUN + TRAIN, None)

    # What the gradient of a loop saves.
    body = loops(1, "aten::tanh({})").replace("%yes, %w)", "%yes, %e)")
    write_graph("%e = aten::expand(%w, %sizes)\n" + body, sizes=[1000], trips=10**9)
    refused("out of memory: ", RUN + TRAIN, None)


def check_tensor_files() -> None:
    def file_refused(message: str, contents: bytes, size: int = 0, cap: Cap = ADDRESSES) -> None:
        Path("x").write_bytes(contents)
        os.truncate("x", max(size, len(contents)))
        refused(message, OPT + RUN + TRAIN, cap)

    def safetensors(header: str) -> bytes:
        return struct.pack("<Q", len(header)) + header.encode()

    def entry(shape: list[int]) -> bytes:
        return safetensors(f'{{"x": {{"dtype": "F32", "shape": {shape}, "data_offsets": [0, 0]}}}}')

    def idx(*shape: int) -> bytes:
        return bytes([0, 0, 8, len(shape)]) + struct.pack(f">{len(shape)}I", *shape)

    write_graph("%y = aten::mul(%w, %x)")
    file_refused("past the limit of 100000000", struct.pack("<Q", 10**8 + 1) + b'{"', 2 * 10**8)
    file_refused("past the limit of 65536", b"\x93NUMPY\2\0" + struct.pack("<I", 2**16 + 1), 2**17)
    file_refused("nested more than 64 deep", safetensors('{"x":' + "[" * 10**6))
    file_refused("past the limit of 32", entry([0] * 33))
    file_refused("impossible shape", entry([2**32, 2**32]))
    file_refused("past the limit of 16 GiB", gzip.compress(idx(2**17, 2**17 + 1)))
    file_refused("out of memory: ", gzip.compress(idx(2**28)) + gzip.compress(bytes(MIB)) * 256, cap=RESIDENT)
    file_refused("out of memory: ", safetensors('{"x": [' + "0," * 2**22 + "0]}"), cap=RESIDENT)


check_graphs()
check_loops_stay()
check_memory()
check_tensor_files()
