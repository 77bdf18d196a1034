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
from sane_jax.report import networks
from sane_jax.report.animation import animate, drawing_for
from sane_jax.report.page import Page
from sane_jax.training.controller import Controller

MOST_NEURONS_DRAWN = 4_000


def show_champion(
    page: Page,
    name: str,
    champion: Controller,
    task: Task | None,
    key_data: UInt32[np.ndarray, " 2"] | None = None,
    search: SearchState = None,
) -> None:
    """Add each picture that applies. `search` is the final state of the champion's own run."""
    drawing = None if task is None else drawing_for(task)
    if task is not None and (gif := animate(champion, task, key_data)):
        start = "a fresh start" if key_data is None else "the start that made it champion"
        page.animation(f"{name} at work", gif, f"The champion at work, from {start}.")
    if drawing is not None and hasattr(drawing, "starts_figure"):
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
