"""Checks pages of the manual, each in its own copy of a folder: check_pages.py ROOT FOLDER PAGE..."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from from_docs import FENCE, Block, blocks, write_if_file


def pattern(shown: str) -> str:
    """Matches lines, whatever their indentation. `...` stands for any text in a line, and alone for any lines."""
    lines = [line.strip() for line in shown.strip().splitlines()]
    return "".join(
        r"(?:.*\n)*?" if line == "..." else " *" + ".*".join(map(re.escape, line.split("..."))) + "\n" for line in lines
    )


def run(command: str, shown: str | None, folder: Path) -> Iterator[str]:
    shell = ["bash", "-euo", "pipefail", "-c", "exec 2>&1\n" + command]
    result = subprocess.run(shell, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    status = 1 if shown and "error: " in shown else 0
    if result.returncode != status or (shown is not None and not re.fullmatch(pattern(shown), result.stdout)):
        yield f"{command}\nexits {result.returncode} and prints:\n{result.stdout}"


def check_block(block: Block, root: Path, folder: Path) -> Iterator[str]:
    write_if_file(block, folder)
    if quoted := re.match(r"(?://|#) From (\S+):\n", block.code):
        if not re.search(pattern(block.code[quoted.end() :]), (root / quoted[1]).read_text(encoding="utf-8")):
            yield f"this is not in {quoted[1]}"
    elif block.language == "sh":
        yield from run(block.code, None, folder)
    elif block.language == "console":
        for session in re.split(r"^\$ ", block.code, flags=re.M)[1:]:
            command, shown = re.split(r"(?<!\\)\n", session, maxsplit=1)
            yield from run(command, shown, folder)


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def check_prose(page: Path) -> Iterator[str]:
    text = prose(page)
    for command in re.findall(r"^    (gradus-.*)", text, re.M):
        yield f"a command outside an `sh` block is not run: {command}"
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", text):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"dead link: {path}#{anchor}"


def check_page(page: Path, root: Path, start: Path) -> Iterator[str]:
    yield from (f"{page}: error: {fault}" for fault in check_prose(page))
    with tempfile.TemporaryDirectory(dir=start.parent) as folder:
        shutil.copytree(start, folder, dirs_exist_ok=True)
        for block in blocks(page):
            if block.excuse:
                print(f"{page}:{block.line}: not run: {block.excuse}")
            else:
                yield from (f"{page}:{block.line}: error: {fault}" for fault in check_block(block, root, Path(folder)))


if __name__ == "__main__":
    root, start, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
    faults = [fault for page in pages for fault in check_page(page, root, start)]
    sys.exit("\n".join(faults) if faults else 0)
