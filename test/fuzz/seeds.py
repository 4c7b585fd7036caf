"""Writes a fuzzer's first inputs and its dictionary, from the project's own tests: seeds.py NAME FOLDER DICTIONARY"""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
sys.path += [str(TESTS / "train/files/Inputs"), str(TESTS / "ir/ops/nn/Inputs")]
import check_calls  # noqa: E402
import formats  # noqa: E402
import write_tensors  # noqa: E402

MAX_SEED_BYTES = 4096


def written_graphs() -> Iterator[str]:
    graph = re.compile(
        r"^(?:(?:version|gradus) \d+\n)*graph\(.*?return \([^\n]*(?:\nwith .*?return \([^\n]*)*", re.M | re.S
    )
    for path in sorted([*TESTS.rglob("*.ir"), *TESTS.rglob("*.test"), *(ROOT / "examples").rglob("*.ir")]):
        yield from graph.findall(re.sub(r"(?m)(^| +)#.*", "", path.read_text(errors="replace")))


def layer_calls() -> Iterator[str]:
    elements = {"F32": "Float", "I64": "Long", "BOOL": "Bool"}
    for path in sorted((TESTS / "ir/ops/nn").glob("*.test")):
        for line in re.findall(r"(?m)^\w+\([^#\n]*\)$", path.read_text()):
            call = check_calls.Call(line)
            for result_count in (1, 2, 3, 4):
                text = check_calls.graph_of(call, result_count, [])
                for index, given in reversed(list(enumerate(call.inputs))):
                    sizes = ", ".join(map(str, write_tensors.shape_of(given.values)))
                    text = text.replace(f"%x{index}", f"%x{index} : {elements[given.dtype()]}({sizes})", 1)
                yield text


def strings_in(*patterns: str) -> set[str]:
    """The short strings that the readers' sources compare with."""
    sources = [path.read_text() for pattern in patterns for path in ROOT.glob(pattern)]
    return {word for source in sources for word in re.findall(r'"([\w:.=-]{2,32})"', source)}


def material(name: str) -> tuple[Iterable[bytes], set[str]]:
    if name == "graph":
        graphs = [text.encode() for text in (*written_graphs(), *layer_calls())]
        return graphs, strings_in("ir/text/*.cpp", "ir/verify/*.cpp", "passes/specialize/*.cpp")
    if name == "tensors":
        return [contents for contents, _ in formats.GOOD + formats.BAD], strings_in("train/files/*.cpp")
    frozen = TESTS / "train/Inputs/version-1/last.safetensors"
    return [frozen.read_bytes()], strings_in("train/Checkpoint.cpp", "passes/step/StepState.h")


def main(name: str, folder: str, dictionary: str) -> None:
    seeds, words = material(name)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= MAX_SEED_BYTES:
            Path(folder, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    Path(dictionary).write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(*sys.argv[1:])
