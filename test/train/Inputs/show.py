"""Prints a log or a safetensors file without what varies from run to run: show.py FILE [KEY...]"""

import json
import struct
import sys
from pathlib import Path

CODES = {"F16": "e", "F32": "f", "F64": "d", "I32": "i", "I64": "q", "U8": "B", "BOOL": "?"}


def refuse(constant):
    raise ValueError(f"{constant} is not strict JSON")


def read_log(path):
    lines = [json.loads(line, parse_constant=refuse) for line in Path(path).read_text().splitlines()]
    return [{key: value for key, value in line.items() if not key.endswith("_s")} for line in lines]


def read_tensors(path):
    blob = Path(path).read_bytes()
    start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(blob[8:start])
    tensors = header.pop("__metadata__", {})
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        values = struct.iter_unpack("<" + CODES[entry["dtype"]], blob[start + begin : start + end])
        tensors[name] = [value for (value,) in values]
    return tensors


def spell(value):
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def main(path, *keys):
    for record in read_log(path) if path.endswith(".jsonl") else [read_tensors(path)]:
        print(*(f"{key}={spell(record.get(key))}" for key in keys or record), ";")


if __name__ == "__main__":
    main(*sys.argv[1:])
