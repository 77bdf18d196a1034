"""Reading format version 1. Files are upgraded in memory, and left as they are."""

import functools
from collections.abc import Callable
from typing import Any

from sane_jax.normalizer import Normalizer
from sane_jax.storage.records import class_of


def _network(name: str, input_scale: Any, input_offset: Any, **fields: Any) -> Any:
    return class_of(name)(normalizer=Normalizer(scale=input_scale, offset=input_offset), **fields)


def _actor_critic(network: Any, **fields: Any) -> Any:
    return class_of("NetworkActorCritic")(**network.fields(), **fields)


#: For each class whose name or fields have changed: today's record, given its old fields.
#: The records within it have been upgraded already.
RECORDS: dict[str, Callable[..., Any]] = {
    "Network": functools.partial(_network, "Network"),
    "GatedNetwork": functools.partial(_network, "GatedNetwork"),
    "ShortcutNetwork": functools.partial(_network, "ShortcutNetwork"),
    "NetworkActorCritic": _actor_critic,
}
#: For each kind of file whose layout has changed: today's contents, given the old ones.
FILES: dict[str, Callable[[Any], Any]] = {}


def upgrade_record(name: str, fields: dict[str, Any]) -> Any:
    """Version 1 named every record `module:Class`."""
    if name.startswith("sane_jax."):
        name = name.rpartition(":")[2]
    return (RECORDS.get(name) or class_of(name))(**fields)


def upgrade_file(kind: str, contents: Any) -> Any:
    return FILES[kind](contents) if kind in FILES else contents
