"""Reads the manual's blocks of code. As a script, it writes those that are files: from_docs.py FOLDER PAGE..."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^(?:<!-- not run: (.+) -->\n)?```(\w*)\n((?s:.*?))^```", re.M)


@dataclass
class Block:
    line: int
    language: str
    code: str
    # Why the test of the manual's commands passes over it.
    excuse: str | None


def blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [Block(text.count("\n", 0, found.start(3)), found[2], found[3], found[1]) for found in FENCE.finditer(text)]


def write_if_file(block: Block, folder: Path) -> None:
    """A block is a file if its first line is a comment that holds only a name."""
    if name := re.match(r"(?://|#) (\S+)\n", block.code):
        path = folder / name[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.code, encoding="utf-8")


if __name__ == "__main__":
    for page in sys.argv[2:]:
        for block in blocks(Path(page)):
            write_if_file(block, Path(sys.argv[1]))
