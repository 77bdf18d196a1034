"""Reading format version 1. Files are upgraded in memory, and left as they are."""

from collections.abc import Callable
from typing import Any

from sane_jax.storage.records import class_of

#: For each class whose name or fields have changed: today's record, given its old fields.
#: The records within it have been upgraded already.
RECORDS: dict[str, Callable[..., Any]] = {}
#: For each kind of file whose layout has changed: today's contents, given the old ones.
FILES: dict[str, Callable[[Any], Any]] = {}


def upgrade_record(name: str, fields: dict[str, Any]) -> Any:
    """Version 1 named every record `module:Class`."""
    if name.startswith("sane_jax."):
        name = name.rpartition(":")[2]
    return (RECORDS.get(name) or class_of(name))(**fields)


def upgrade_file(kind: str, contents: Any) -> Any:
    return FILES[kind](contents) if kind in FILES else contents
