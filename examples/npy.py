"""Writes .npy files with the standard library alone."""

import struct
from array import array
from pathlib import Path
from typing import Any

TYPES = {"B": "|u1", "i": "<i4", "f": "<f4"}


def save(path: Path, values: "array[Any]", shape: tuple[int, ...]) -> None:
    header = repr({"descr": TYPES[values.typecode], "fortran_order": False, "shape": shape}).encode()
    # With the 10 bytes before it and a line break, the header fills whole cache lines.
    header += b" " * (-(len(header) + 11) % 64) + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values.tobytes())
