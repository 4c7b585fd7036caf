"""Writes tensor files, good and bad, and checks what gradus-run reads from each."""

import gzip
import io
import json
import pickle
import struct
import subprocess
import zipfile
from pathlib import Path

MATRIX = "(2, 3) = [[1, 2, 3], [4, 5, 6]]"
VALUES = range(1, 7)


def npy(descr="<f4", data=None, shape=(2, 3), fortran=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + (data or struct.pack("<6f", *VALUES))


def npz(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def zip64(members):
    """Lowering the limit makes zipfile write a small archive as it would a huge one."""
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 8
    archive = npz(members)
    zipfile.ZIP64_LIMIT = limit
    assert b"PK\6\6" in archive
    return archive


def idx(code=8, data=bytes(VALUES), shape=(2, 3)):
    return bytes([0, 0, code, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + data


def framed(header, data=b""):
    return struct.pack("<Q", len(header)) + header + data


def safetensors(dtype="F32", shape=(2, 3), offsets=(0, 24), data=None, pad=0, **others):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": offsets}, **others}).encode()
    return framed(header + b" " * (-len(header) % 8 + pad), data or struct.pack("<6f", *VALUES))


GOOD = [
    (safetensors(), "Float" + MATRIX),
    (safetensors(pad=1), "Float" + MATRIX),
    (safetensors("BOOL", [2], [0, 2], b"\0\7"), "Bool(2) = [False, True]"),
    (gzip.compress(safetensors()), "Float" + MATRIX),
    (npy(), "Float" + MATRIX),
    (npy(version=2), "Float" + MATRIX),
    (npy("<i8", struct.pack("<q", 7), ()), "Long() = 7"),
    (npy(">f8", struct.pack(">6d", *VALUES)), "Double" + MATRIX),
    (npy("|u1", bytes([1, 4, 2, 5, 3, 6]), fortran=True), "Byte" + MATRIX),
    (npy("|u1", bytes([1, 5, 3, 7, 2, 6, 4, 8]), (2, 2, 2), True), "[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]"),
    (npz({"other.npy": npy(), "x.npy": npy()}), "Float" + MATRIX),
    (npz({"x.npy": npy()}, zipfile.ZIP_DEFLATED), "Float" + MATRIX),
    (zip64({"other.npy": npy(), "x.npy": npy()}), "Float" + MATRIX),
    (idx(), "Byte" + MATRIX),
    (idx(0x0C, struct.pack(">6i", *VALUES)), "Int" + MATRIX),
    (gzip.compress(idx()), "Byte" + MATRIX),
    (gzip.compress(idx(data=b"\7", shape=())), "Byte() = 7"),
    (gzip.compress(idx()[:14]) + gzip.compress(idx()[14:]), "Byte" + MATRIX),
]

BAD = [
    (b"", "the file is empty"),
    (b"1,2,3\n", "not a safetensors, .npy, .npz or IDX file"),
    (b"graph(%x : Tensor):", "this is a graph's text"),
    (b"\x08\x07\x12\x07pytorch", "this is an ONNX model"),
    (b"\x89HDF\r\n", "this is an HDF5 file"),
    (pickle.dumps({"x": 1}, protocol=0), "this is a Python pickle"),
    (gzip.compress(pickle.dumps([1])), "this is a Python pickle"),
    (npz({"model/archive_format": b"pt2"}), "gradus.export"),
    (pickle.dumps([1]), "safetensors.torch.save_file"),
    (npz({"archive/data.pkl": b""}), "safetensors.torch.save_file"),
    (safetensors(shape=[4, 4], offsets=[0, 8], data=bytes(8)), "tensor 'x' is F32 [4, 4], which takes 64 bytes"),
    (safetensors()[:-1], "cut short: tensor 'x' takes 24 bytes, but 23 are left"),
    (safetensors() + b"?", "goes on after its last tensor"),
    (safetensors(y={"dtype": "U8", "shape": [4], "data_offsets": [2, 6]}), "tensor 'y' begins at offset 2"),
    (safetensors(shape=[2**40, 2**40]), "impossible shape"),
    (safetensors(shape=[-2, -3]), "not a list of sizes"),
    (safetensors(shape=[1] * 33), "33 dimensions"),
    (safetensors("C64"), "element type C64"),
    (safetensors(__metadata__={"a": 1}), "not a map of strings"),
    (framed(b'{"x":' + b"[" * 10**6), "nested more than"),
    (struct.pack("<Q", 2**62 + 1) + b'{"x"', "past the limit"),
    (npy("<c8"), "element type is '<c8'"),
    (npy([("a", "<f4")]), "element type is 'structured'"),
    (npy(shape="ab"), "not a tuple of sizes"),
    (npz({"x.npy": npy()})[:-9], "damaged or cut short"),
    (npz({"x.npy": npy()}, zipfile.ZIP_BZIP2), "compression method is 12"),
    (gzip.compress(b""), "the file is empty"),
    (gzip.compress(idx())[:-3], "cut short"),
    (gzip.compress(idx())[:-8] + bytes(8), "damaged"),
    (gzip.compress(idx(shape=(2**30, 8))), "cut short"),
    (gzip.compress(idx(shape=(2**30, 2**10))), "past the limit of 16 GiB"),
]


def check(contents, status, expected):
    Path("x.bin").write_bytes(contents)
    command = ["gradus-run", "-", "--inputs=x.bin", "--backend=reference"]
    done = subprocess.run(command, input="graph(%x):\n  return (%x)", capture_output=True, text=True, check=False)
    assert done.returncode == status and expected in done.stdout + done.stderr, (expected, done)


if __name__ == "__main__":
    for contents, expected in GOOD:
        check(contents, 0, expected)
    for contents, expected in BAD:
        check(contents, 1, expected)
