"""Writes each block of code whose first line is a comment with a file's name: from_docs.py FOLDER PAGE..."""

import re
import sys
from pathlib import Path

for page in sys.argv[2:]:
    for code, name in re.findall(r"^```\w+\n((?://|#) (\S+)\n.*?)^```", Path(page).read_text(), re.M | re.S):
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
