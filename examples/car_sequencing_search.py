"""Car sequencing: its files, a chronological backtracking search, and fixed value orderings."""

import collections
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

MOST_OPTIONS = 16
MOST_CARS = 10_000
_HEADING = r"\s*#\s*(Problem\s+\S+)"


class Instance(NamedTuple):
    limits: Int[Array, " options"]
    windows: Int[Array, " options"]
    needs: Bool[Array, "classes options"]
    demand: Int[Array, " classes"]


class Search(NamedTuple):
    instance: Instance
    line: Int[Array, " cars"]  # the class in each slot before `depth`
    depth: Int[Array, ""]  # -1 once the search has shown that there is no solution
    left: Int[Array, " classes"]  # cars still to place
    tried: Bool[Array, "cars classes"]  # in each slot, since the slots before it last changed
    backtracks: Int[Array, ""]


Ordering = Callable[[Search, PRNGKeyArray], Float[Array, " classes"]]


def begin(instance: Instance, cars: int) -> Search:
    tried = jnp.zeros((cars, len(instance.demand)), bool)
    zero = jnp.int32(0)
    return Search(instance, jnp.zeros(cars, jnp.int32), zero, instance.demand, tried, zero)


def recent_use(search: Search) -> Int[Array, " options"]:
    """How many cars have each option, among those that share a window with the next slot."""
    behind = search.depth - jnp.arange(len(search.line))[:, None]
    near = (behind > 0) & (behind < search.instance.windows[None])
    return jnp.sum(search.instance.needs[search.line] & near, axis=0)


def wanted(search: Search) -> Int[Array, " options"]:
    """How many of the remaining cars need each option."""
    return jnp.sum(search.instance.needs * search.left[:, None], axis=0)


def utilization(search: Search) -> Float[Array, " options"]:
    """The share of each station's remaining capacity that the remaining cars ask for."""
    slots = jnp.maximum(len(search.line) - search.depth, 1)
    return wanted(search) * search.instance.windows / (search.instance.limits * slots)


def fits(search: Search) -> Bool[Array, " classes"]:
    """The classes that overload no station if they come next."""
    full = recent_use(search) >= search.instance.limits
    return (search.left > 0) & ~jnp.any(search.instance.needs & full[None], axis=1)


def domain(search: Search) -> Bool[Array, " classes"]:
    """Forward checking: the classes that fit, and leave no station more than it could ever do.

    What the placed cars rule out of a later slot they also rule out of the next one. So the next
    slot's domain is the first to empty, and the only one needed.
    """
    limits, windows, needs, _ = search.instance
    blocks, rest = jnp.divmod(len(search.line) - search.depth - 1, windows)
    room = limits * blocks + jnp.minimum(limits, rest)
    return fits(search) & jnp.all(wanted(search)[None] - needs <= room[None], axis=1)


def place(search: Search, choice: Int[Array, ""]) -> Search:
    here, chosen = (
        jnp.arange(len(search.line)) == search.depth,
        jnp.arange(len(search.left)) == choice,
    )
    return search._replace(
        line=jnp.where(here, choice, search.line),
        depth=search.depth + 1,
        left=search.left - chosen,
        tried=search.tried | (here[:, None] & chosen[None]),
    )


def take_back(search: Search) -> Search:
    last = jnp.arange(len(search.left)) == search.line[search.depth - 1]
    return search._replace(
        depth=search.depth - 1,
        left=search.left + last,
        tried=search.tried & (jnp.arange(len(search.line)) != search.depth)[:, None],
        backtracks=search.backtracks + (search.depth > 0),
    )


def move(search: Search, preference: Float[Array, " classes"]) -> Search:
    """Place the most preferred class not yet tried here or, if there is none, backtrack."""
    untried = domain(search) & ~search.tried[search.depth]
    forward = place(search, jnp.argmax(jnp.where(untried, preference, -jnp.inf)))
    return jax.tree.map(lambda a, b: jnp.where(untried.any(), a, b), forward, take_back(search))


def is_over(search: Search) -> Bool[Array, ""]:
    return (search.depth < 0) | (search.depth == len(search.line))


def total_weight(search: Search, weights: Float[Array, " options"]) -> Float[Array, " classes"]:
    return jnp.sum(search.instance.needs * weights[None], axis=1)


def at_random(search: Search, key: PRNGKeyArray) -> Float[Array, " classes"]:
    return jax.random.uniform(key, search.left.shape)


def most_options_open(search: Search, key: PRNGKeyArray) -> Float[Array, " classes"]:
    """The paper's heuristic: the class that leaves the most classes for the next slot."""
    classes = jnp.arange(len(search.left))
    return jax.vmap(lambda choice: jnp.float32(domain(place(search, choice)).sum()))(classes)


def busiest_stations(search: Search, key: PRNGKeyArray) -> Float[Array, " classes"]:
    """A heuristic made for this problem: the class whose options are in most demand."""
    return total_weight(search, utilization(search))


@jax.jit(static_argnames="ordering")
def solve(search: Search, ordering: Ordering, patience: int, key: PRNGKeyArray) -> Search:
    """Search until it is over, or has made `patience` backtracks."""

    def next_move(search: Search) -> Search:
        moves = 2 * search.backtracks + search.depth
        return move(search, ordering(search, jax.random.fold_in(key, moves)))

    return jax.lax.while_loop(lambda s: ~is_over(s) & (s.backtracks < patience), next_move, search)


def read_instances(path: Path) -> tuple[dict[str, Instance], list[str]]:
    """The instances in a file of CSPLib's format by name, and those that state no capacities.

    A comment such as "# Problem 60-01" names the next instance. Any preamble is skipped.
    """
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = [(n, words) for n, line in enumerate(lines, 1) if (words := line.split("#")[0].split())]
    pending = collections.deque(itertools.dropwhile(lambda row: not row[1][0].isdecimal(), rows))
    headings = {
        n: found[1] for n, line in enumerate(lines, 1) if (found := re.match(_HEADING, line))
    }

    def take(what: str, least: Sequence[int], most: Sequence[int]) -> list[int]:
        if not pending:
            raise ValueError(f"it ends before {what}")
        number, words = pending.popleft()
        values = [int(word) if word.isdecimal() else -1 for word in words]
        if len(values) != len(least) or np.any((values < np.r_[least]) | (values > np.r_[most])):
            raise ValueError(f"line {number} should be {what}, not {' '.join(words)!r}")
        return values

    instances, incomplete = {}, []
    while pending or not (instances or incomplete):
        above = [headings.pop(n) for n in list(headings) if pending and n < pending[0][0]]
        number = f"Instance {len(instances) + len(incomplete) + 1}"
        name = above[-1] if above and above[-1] not in instances else number
        sizes = f"the numbers of cars, options (at most {MOST_OPTIONS}) and classes"
        cars, options, classes = take(sizes, [1, 1, 1], [MOST_CARS, MOST_OPTIONS, MOST_CARS])
        capacities, bounds = [], ([1] * options, [MOST_CARS] * options)
        classes_come_next = pending and pending[0][1][0] == "0" and len(pending[0][1]) > options
        if not classes_come_next:
            capacities.append(take(f"each of {options} options' most cars in a block", *bounds))
            capacities.append(take(f"each of {options} options' block size", *bounds))
        kind = f"the index {{}}, that class's cars, and 0 or 1 for each of {options} options"
        least, most = [0] * (1 + options), [cars] + [1] * options
        table = np.array([take(kind.format(n), [n, *least], [n, *most]) for n in range(classes)])
        if table[:, 1].sum() != cars:
            raise ValueError(
                f"{name} has {table[:, 1].sum()} cars in its classes, and {cars} in its first line"
            )
        if capacities:
            instances[name] = Instance(
                *map(jnp.array, (*capacities, table[:, 2:] == 1, table[:, 1]))
            )
        else:
            incomplete.append(name)
    if not instances:
        raise ValueError("no instance has its two capacity lines, which come before the classes")
    return instances, incomplete
