"""Cuts the licences that Debian ships into rows of 65 characters: prepare.py FOLDER"""

import sys
from array import array
from pathlib import Path

import npy

LICENCES = Path("/usr/share/common-licenses")
# A whole text is held out, and one that has no other version here, since versions share long passages.
HELD_OUT = "Apache-2.0"
ROW = 65


def text_of(paths: list[Path]) -> bytes:
    return " ".join(word for path in paths for word in path.read_text("utf-8").split()).encode("ascii", "replace")


def save_rows(path: Path, text: bytes, stride: int) -> None:
    starts = range(0, len(text) - ROW + 1, stride)
    npy.save(path, array("B", b"".join(text[start : start + ROW] for start in starts)), (len(starts), ROW))


def main(folder: Path) -> None:
    others = sorted(path for path in LICENCES.iterdir() if not path.is_symlink() and path.name != HELD_OUT)
    save_rows(folder / "train/text.npy", text_of(others), stride=3)
    save_rows(folder / "held-out/text.npy", text_of([LICENCES / HELD_OUT]), stride=ROW - 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
