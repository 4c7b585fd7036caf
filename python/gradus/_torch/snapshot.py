"""Notices, within microseconds, that Python's state has changed."""

from collections.abc import Iterable
from typing import Any

from .._native import are_unchanged


class Snapshot:
    """Entries of dicts, as they are now."""

    def __init__(self, entries: Iterable[tuple[dict[str, Any], str]]) -> None:
        self._tables: list[dict[str, Any]] = []
        self._keys: list[str] = []
        self._values: list[object] = []
        for table, key in entries:
            self._tables.append(table)
            self._keys.append(key)
            self._values.append(table[key])

    @classmethod
    def failing(cls) -> "Snapshot":
        table = {"gone": None}
        snapshot = cls([(table, "gone")])
        table.clear()
        return snapshot

    def holds(self) -> bool:
        return are_unchanged(self._tables, self._keys, self._values)
