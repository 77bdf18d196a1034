"""The part of a page that shows one champion."""

import numpy as np
from jaxtyping import UInt32

from sane_jax import trees
from sane_jax.encodings.neurons import Neurons
from sane_jax.policies.gated import GatedWeights
from sane_jax.policies.network import Weights
from sane_jax.protocols.algorithm import Genomes
from sane_jax.protocols.task import Task
from sane_jax.report import draw_cartpole, draw_double_pole, draw_foraging, networks
from sane_jax.report.animation import Drawing, animate
from sane_jax.report.episode_plot import episode_figure
from sane_jax.report.page import Page, show
from sane_jax.tasks.cartpole import CartPole
from sane_jax.tasks.double_pole import DoublePole
from sane_jax.tasks.foraging import Foraging
from sane_jax.training.controller import Controller
from sane_jax.training.result import Result

MOST_NEURONS_DRAWN = 4_000
DRAWINGS = {
    CartPole: draw_cartpole.DRAWING,
    DoublePole: draw_double_pole.DRAWING,
    Foraging: draw_foraging.DRAWING,
}


def drawing_for(task: Task | None) -> Drawing | None:
    return next((drawing for kind, drawing in DRAWINGS.items() if isinstance(task, kind)), None)


def show_best(page: Page, result: Result, task: Task | None) -> None:
    """The champion of the best run, from the start on which it earned its place."""
    run, champions = result.best_run, result.champions
    champion = result.champion(run)
    text = f"The champion of seed {champion.seed} has a test return of "
    text += show(result.test_return[run])
    if (
        np.isfinite(result.test_fitness[run])
        and result.test_fitness[run] != result.test_return[run]
    ):
        text += f" and a test fitness of {show(result.test_fitness[run])}"
    if np.isfinite(result.generalization[run]):
        text += f", and succeeds from {result.generalization[run]:.0%} of fresh starts"
    if len(result.seeds) > 1:
        text += f". It was picked by that test from {len(result.seeds):,} runs, which flatters it"
    if count := result.test_nan_episodes[run]:
        text += f". The means leave out {count:,} test episodes that had no finite fitness"
    page.text(f"{text}.")

    [key_data] = champions.episode_keys[champions.seeds == champion.seed]
    steps = result.settings["max_steps"]
    if task is not None and drawing_for(task) is None and not task.runs_on_host and steps > 1:
        page.figure("champion episode", *episode_figure(champion, task, key_data, steps))
    show_champion(page, "champion", champion, task, key_data, champions.population)


def show_champion(
    page: Page,
    name: str,
    champion: Controller,
    task: Task | None,
    key_data: UInt32[np.ndarray, " 2"] | None = None,
    population: Genomes | None = None,
) -> None:
    """Add each picture that applies. `population` is the last one of the champion's own run."""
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
            neurons = _neurons_in(population, champion)
            page.figure(f"{name} neurons", *networks.specialization_figure(wiring, neurons))
    if isinstance(champion.parameters, GatedWeights):
        page.figure(f"{name} network", *networks.gated_figure(champion.parameters, task))
    if text := champion.encoding.describe(champion.genome):
        page.code(text)


def _neurons_in(population: Genomes | None, champion: Controller) -> Weights | None:
    if population is None or not isinstance(champion.encoding, Neurons):
        return None
    neurons = trees.merge_axes(population, 0)
    neurons = neurons[:: -(-len(neurons) // MOST_NEURONS_DRAWN)]
    return Controller(champion.encoding.replace(parts=len(neurons)), neurons).parameters
