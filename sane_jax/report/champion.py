"""The part of a page that shows one champion."""

from typing import Any

import jax
import numpy as np
from jaxtyping import UInt32

from sane_jax.encodings.neurons import Neurons
from sane_jax.policies.gated import GatedWeights
from sane_jax.policies.network import Weights
from sane_jax.protocols.algorithm import SearchState
from sane_jax.protocols.task import Task
from sane_jax.report import draw_cartpole, draw_double_pole, draw_foraging, networks
from sane_jax.report.animation import Drawing, animate
from sane_jax.report.page import Page
from sane_jax.tasks.cartpole import CartPole
from sane_jax.tasks.double_pole import DoublePole
from sane_jax.tasks.foraging import Foraging
from sane_jax.training.controller import Controller

MOST_NEURONS_DRAWN = 4_000
DRAWINGS = {
    CartPole: draw_cartpole.DRAWING,
    DoublePole: draw_double_pole.DRAWING,
    Foraging: draw_foraging.DRAWING,
}


def drawing_for(task: Task | None) -> Drawing | None:
    return next((drawing for kind, drawing in DRAWINGS.items() if isinstance(task, kind)), None)


def show_champion(
    page: Page,
    name: str,
    champion: Controller,
    task: Task | None,
    key_data: UInt32[np.ndarray, " 2"] | None = None,
    search: SearchState = None,
) -> None:
    """Add each picture that applies. `search` is the final state of the champion's own run."""
    if task is not None and (drawing := drawing_for(task)):
        start = "a fresh start" if key_data is None else "the start that made it champion"
        key_data = np.array([champion.seed, 0], np.uint32) if key_data is None else key_data
        gif = animate(drawing, champion, task, key_data)
        page.animation(f"{name} at work", gif, f"The champion at work, from {start}.")
        if drawing.starts_figure:
            page.figure(f"{name} starts", *drawing.starts_figure(champion, task))
    if wiring := networks.wiring_of(champion, task):
        page.figure(f"{name} network", *networks.network_figure(wiring))
        if len(wiring.incoming) > 1:
            population = _neurons_in(search, champion)
            page.figure(f"{name} neurons", *networks.specialization_figure(wiring, population))
    if isinstance(champion.parameters, GatedWeights):
        page.figure(f"{name} network", *networks.gated_figure(champion.parameters, task))
    if hasattr(champion.encoding, "describe"):
        page.code(champion.encoding.describe(champion.genome))


def _neurons_in(search: SearchState, champion: Controller) -> Weights | None:
    """A method's population is the largest array in its state whose rows are like neurons."""
    if not isinstance(champion.encoding, Neurons):
        return None
    neuron = champion.genome[0]

    def holds_neurons(leaf: Any) -> bool:
        return leaf.ndim > 1 and (leaf.shape[-1:], leaf.dtype) == (neuron.shape, neuron.dtype)

    found = max(filter(holds_neurons, jax.tree.leaves(search)), key=np.size, default=None)
    if found is None or found.size <= champion.genome.size:
        return None
    neurons = found.reshape(-1, neuron.size)
    neurons = neurons[:: -(-len(neurons) // MOST_NEURONS_DRAWN)]
    return Controller(champion.encoding.replace(parts=len(neurons)), neurons).parameters
