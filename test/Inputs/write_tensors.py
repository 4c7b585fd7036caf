"""Writes a small safetensors file: write_tensors.py FILE 'x=F32:[[1, 2]]' 'n=I64:3' 'tied=@x'"""

import json
import struct
import sys

CODES = {"F16": "e", "F32": "f", "F64": "d", "I32": "i", "I64": "q", "BOOL": "?"}


def flatten(value):
    return [item for part in value for item in flatten(part)] if isinstance(value, list) else [value]


def shape_of(value):
    return [len(value), *(shape_of(value[0]) if value else [])] if isinstance(value, list) else []


def main(path, *entries):
    header, data = {"__metadata__": {}}, b""
    for entry in entries:
        name, text = entry.split("=", 1)
        if text.startswith("@"):
            header["__metadata__"][name] = text[1:]
            continue
        dtype, literal = text.split(":", 1)
        value = json.loads(literal)
        packed = b"".join(struct.pack("<" + CODES[dtype], item) for item in flatten(value))
        header[name] = {"dtype": dtype, "shape": shape_of(value), "data_offsets": [len(data), len(data) + len(packed)]}
        data += packed
    encoded = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded + data)


if __name__ == "__main__":
    main(*sys.argv[1:])
