"""Pictures of a network, and of what its neurons specialize in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sane_jax.learners.actor_critic import NetworkPair
from sane_jax.policies.gated import GatedWeights
from sane_jax.policies.network import Network, Weights
from sane_jax.policies.shortcut_network import ShortcutWeights
from sane_jax.protocols.task import Task
from sane_jax.report.plots import COLOURS, GREY, new_figure, plain_text
from sane_jax.training.controller import Controller

MOST_UNITS_DRAWN = 24  # in a layer; a larger network is shown as its matrices


class Wiring(NamedTuple):
    """Sources are the inputs, then any bias and the previous step's hidden units."""

    inputs: list[str]
    other_sources: list[str]
    outputs: list[str]
    incoming: Float[np.ndarray, "hidden sources"]
    outgoing: Float[np.ndarray, "hidden outputs"]
    direct: Float[np.ndarray, "sources outputs"] | None = None


def wiring_of(champion: Controller, task: Task | None) -> Wiring | None:
    """The network that acts, or None if the champion has none."""
    weights, policy = champion.parameters, champion.policy
    if isinstance(weights, NetworkPair):
        weights = weights.actor
    if not isinstance(weights, Weights | ShortcutWeights):
        return None
    others = ["bias"]
    if isinstance(policy, Network):
        earlier = [f"unit {unit + 1}, last step" for unit in range(policy.recurrent_units)]
        others = others * policy.bias + earlier
    inputs = names_of(task, "input", weights.incoming.shape[1] - len(others))
    outputs = names_of(task, "output", weights.outgoing.shape[1])
    return Wiring(inputs, others, outputs, *map(np.asarray, weights))


def names_of(task: Task | None, kind: str, count: int) -> list[str]:
    """`kind` is input or output."""
    given = task and (task.observation_names if kind == "input" else task.action_names)
    names = [plain_text(name.replace("_", " ")) for name in given or ()]
    if (kind, count, len(names)) == ("output", 1, 2):
        return [f"odds of {names[1]}"]
    return names if len(names) == count else [f"{kind} {index}" for index in range(count)]


def network_figure(wiring: Wiring) -> tuple[Figure, str]:
    """The picture and its caption."""
    sources, hidden = wiring.inputs + wiring.other_sources, len(wiring.incoming)
    sizes = (len(sources), hidden, len(wiring.outputs))
    if max(sizes) > MOST_UNITS_DRAWN:
        figure, (left, right) = new_figure(2, width_ratios=(3, 1))
        _heat_map(left, wiring.incoming, sources, "Weights into each hidden unit")
        _heat_map(right, wiring.outgoing, wiring.outputs, "Weights out of it")
        return figure, "The weights of the hidden units. Blue is positive and red is negative."

    figure, axes = new_figure(height=max(2.4, 0.3 * max(sizes) + 0.8))
    axes.set(xlim=(-0.75, 2.6), ylim=(0, 1))
    axes.set_axis_off()
    heights = [1 - (np.arange(size) + 0.5) / size for size in sizes]
    links = [(0, 1, wiring.incoming.T), (1, 2, wiring.outgoing)]
    if wiring.direct is not None:
        links.append((0, 2, wiring.direct))
    strongest = max(abs(weights).max() for *_, weights in links) or 1.0
    for first, last, weights in links:
        pairs = np.argwhere(weights)
        strengths = weights[tuple(pairs.T)] / strongest
        lines = LineCollection(
            [[(first, heights[first][i]), (last, heights[last][j])] for i, j in pairs],
            colors=[COLOURS[int(strength < 0)] for strength in strengths],
            linewidths=0.3 + 3.2 * abs(strengths),
            linestyles="dashed" if last - first > 1 else "solid",
            alpha=0.7,
        )
        axes.add_collection(lines)
    for layer, height in enumerate(heights):
        axes.scatter([layer] * len(height), height, 260, "white", edgecolors=GREY, zorder=3)
    units = [str(unit + 1) for unit in range(hidden)]
    columns = ((-0.1, "right", sources), (1, "center", units), (2.1, "left", wiring.outputs))
    for (x, alignment, names), height in zip(columns, heights, strict=True):
        for name, y in zip(names, height, strict=True):
            axes.text(x, y, name, ha=alignment, va="center", size=9, zorder=4)
    caption = f"Blue weights are positive and orange ones negative. The widest is {strongest:.3g}."
    return figure, caption + " Dashed lines skip the hidden units." * (wiring.direct is not None)


def gated_figure(weights: GatedWeights, task: Task | None) -> tuple[Figure, str]:
    """Every linear unit that is in use, as a row of weights."""
    direct, gates, gated = map(np.asarray, weights)
    rows = {f"output {index}": row for index, row in enumerate(direct)}
    for unit in np.flatnonzero(gated.any(axis=(1, 2))):
        rows[f"neuron {unit + 1}: gate"] = gates[unit]
        rows |= {f"neuron {unit + 1}: output {i}": row for i, row in enumerate(gated[unit])}
    inputs = names_of(task, "input", direct.shape[1] - 2)
    figure, axes = new_figure(height=1.6 + 0.25 * min(len(rows), MOST_UNITS_DRAWN))
    _heat_map(axes, np.array(list(rows.values())), [*inputs, "bias", "feedback"], "Weights")
    axes.set_ylabel("")
    if len(rows) <= MOST_UNITS_DRAWN:
        axes.set_yticklabels(rows, size=9)
    return figure, "Each neuron adds its own outputs, scaled by its gate. Blue is positive."


def specialization_figure(wiring: Wiring, population: Weights | None) -> tuple[Figure, str]:
    """How each of the champion's neurons uses each input, and where they lie among the others."""
    own = influences(wiring.incoming, wiring.outgoing, len(wiring.inputs))
    figure, _ = new_figure(1 if population is None else 2, height=3.9)
    _heat_map(figure.axes[0], own, wiring.inputs, "The champion's neurons")
    caption = (
        "A neuron's influence from an input is that input's weight times the neuron's strongest "
        "weight out or, given two outputs, the second's less the first's. Blue is positive."
    )
    if population is not None:
        incoming, outgoing = map(np.asarray, population)
        others = influences(incoming, outgoing, len(wiring.inputs))
        _draw_population(figure.axes[1], others, own, wiring.inputs)
        caption += (
            " On the right, each neuron of the final population stands over the input that it"
            " uses most, unless it uses none. Rings are the champion's neurons."
        )
    return figure, caption


def influences(
    incoming: Float[np.ndarray, "neurons sources"],
    outgoing: Float[np.ndarray, "neurons outputs"],
    inputs: int,
) -> Float[np.ndarray, "neurons inputs"]:
    effects = np.diff(outgoing) if outgoing.shape[1] == 2 else outgoing
    strongest = np.take_along_axis(effects, abs(effects).argmax(axis=1, keepdims=True), axis=1)
    return incoming[:, :inputs] * strongest


def _draw_population(axes: Axes, others: np.ndarray, own: np.ndarray, names: Sequence[str]) -> None:
    def specialties(neurons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        neurons = neurons[neurons.any(axis=1)]
        favourite = abs(neurons).argmax(axis=1)
        strength = neurons[np.arange(len(neurons)), favourite]
        # Spread sideways by the strength's own digits, so that a ring lands on its neuron.
        return favourite + 0.6 * ((97 * strength) % 1 - 0.5), strength

    axes.axhline(0, color=GREY, linewidth=0.8)
    places, strengths = specialties(others)
    axes.scatter(places, strengths, 18, COLOURS[0], alpha=0.45, linewidths=0)
    axes.scatter(*specialties(own), 90, facecolors="none", edgecolors=COLOURS[1], linewidths=1.5)
    axes.set(title=f"The population's {len(others):,} neurons", ylabel="Strongest influence")
    axes.set_xlim(-0.5, len(names) - 0.5)
    counts = np.bincount(np.round(places).astype(int), minlength=len(names))
    _name_columns(axes, [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)])


def _name_columns(axes: Axes, names: Sequence[str]) -> None:
    if len(names) <= MOST_UNITS_DRAWN:
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right", size=9)


def _heat_map(axes: Axes, values: np.ndarray, columns: Sequence[str], title: str) -> None:
    limit, rows = abs(values).max() or 1.0, len(values)
    extent = (-0.5, len(columns) - 0.5, rows + 0.5, 0.5)
    image = axes.imshow(values, "RdBu", vmin=-limit, vmax=limit, aspect="auto", extent=extent)
    axes.figure.colorbar(image, ax=axes, shrink=0.8)
    axes.set(title=title, ylabel="Hidden unit")
    axes.grid(False)
    _name_columns(axes, columns)
    if rows <= MOST_UNITS_DRAWN:
        axes.set_yticks(range(1, rows + 1))
