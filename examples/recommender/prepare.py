"""Generates clicks, which come from no real people: prepare.py FOLDER

Each user and each item has a few hidden traits, and a click is the likelier the better they agree.
"""

import math
import operator
import random
import sys
from array import array
from pathlib import Path

import npy

USERS = 10_000
ITEMS = 2_000
TRAITS = 4
SHARPNESS = 2.0


def main(folder: Path) -> None:
    generator = random.Random(0)
    users, items = ([[generator.gauss(0, 1) for _ in range(TRAITS)] for _ in range(count)] for count in (USERS, ITEMS))
    for part, rows in (("train", 1_000_000), ("held-out", 50_000)):
        user = array("i", generator.choices(range(USERS), k=rows))
        item = array("i", generator.choices(range(ITEMS), k=rows))
        agreements = [sum(map(operator.mul, users[u], items[i])) for u, i in zip(user, item, strict=True)]
        chances = [1 / (1 + math.exp(-SHARPNESS * agreement)) for agreement in agreements]
        clicked = array("f", (generator.random() < chance for chance in chances))
        for name, values in (("user", user), ("item", item), ("clicked", clicked)):
            npy.save(folder / part / f"{name}.npy", values, (rows,))
    best = sum(max(chance, 1 - chance) for chance in chances) / len(chances)
    print(f"generated the clicks; knowing the hidden traits would give a held-out accuracy of {best:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
