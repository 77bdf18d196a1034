"""A computation's inputs and outputs in words."""

import re
import textwrap

from sane_jax.exporters.computation import Computation
from sane_jax.layouts import ArrayLayout, Layout


def describe(computation: Computation) -> dict[str, str]:
    arrays = [array for _, array in computation.action_layout.arrays()]
    action = "within the task's bounds"
    if computation.discrete:
        starts = {first for array in arrays for first in array.start or (0,)}
        action = f"whole, from {min(starts)}" if len(starts) == 1 else f"whole, {action}"
    elif not any(array.choices for array in arrays):
        action = f"real, {action}"
    memory = "carried from step to step, and reset between episodes"
    noise = "uniform between 0 and 1, drawn afresh for each step"

    def numbers(count: int, meaning: str) -> str:
        return f"{count} number{'s' * (count > 1)}: {meaning}" if count else "none"

    words = {
        "observation": numbers(computation.observation_size, "as the task shows them, unscaled"),
        "inputs": ", ".join(list_inputs(computation)),
        "memory": numbers(computation.memory_size, memory),
        "noise": numbers(computation.noise_size, noise),
        "action": numbers(computation.action.size, action),
    }
    if not isinstance(computation.action_layout, ArrayLayout) or len(arrays[0].shape) > 1:
        words["outputs"] = ", ".join(_list_arrays(computation.action_layout, "action"))
    return words


def list_inputs(computation: Computation) -> list[str]:
    """Each input's place and name, or else the places of each array."""
    if len(computation.observation_names) == computation.observation_size:
        return [
            f"{place} {_plain(name)}" for place, name in enumerate(computation.observation_names)
        ]
    return _list_arrays(computation.observation_layout, "observation")


def summary(computation: Computation) -> str:
    return "\n".join(
        textwrap.fill(words, 92, initial_indent=f"{name:<13}", subsequent_indent=" " * 13)
        for name, words in describe(computation).items()
    )


def _list_arrays(layout: Layout, root: str) -> list[str]:
    entries, first = [], 0
    for name, array in layout.arrays(root):
        places = f"{first}-{first + array.count - 1}" if array.count > 1 else str(first)
        shape = f"[{']['.join(map(str, array.shape))}]" if array.shape else ""
        entries.append(f"{places} {_plain(name)}{shape}{' (discrete)' * bool(array.choices)}")
        first += array.count
    return entries


def _plain(name: str) -> str:
    """A user's name, with nothing that could end the comment or the docstring that holds it."""
    return re.sub(r"[^\w .,:;/%^=+()\[\]<>-]", "_", name)
