"""What a champion saw, did and earned in one episode, for tasks that have no drawing."""

import jax
import numpy as np
from jaxtyping import Array, UInt32
from matplotlib.figure import Figure

from sane_jax import trees
from sane_jax.engine.afresh import call_afresh
from sane_jax.engine.player import Player
from sane_jax.protocols.policy import Transition
from sane_jax.protocols.task import Episode, Task
from sane_jax.report.animation import player_of
from sane_jax.report.networks import names_of
from sane_jax.report.plots import new_figure
from sane_jax.training.controller import Controller

MOST_STEPS = 1_000
MOST_INPUTS, MOST_ACTIONS = 8, 3


def episode_figure(
    champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"], steps: int
) -> tuple[Figure, str]:
    player = player_of(champion, task, key_data, steps)
    played = jax.device_get(call_afresh(lambda each: _play(each, min(steps, MOST_STEPS)), player))
    played = trees.take(played, slice(np.append(played.terminated[:-1], True).argmax() + 1))
    inputs, actions = played.observation.T, played.action.reshape(len(played.reward), -1).T
    names = names_of(task, "input", len(inputs))
    rows = [
        *list(zip(names, inputs, strict=True))[:MOST_INPUTS],
        *((f"action {index}", each) for index, each in enumerate(actions[:MOST_ACTIONS])),
        ("reward", played.reward),
    ]
    figure, panels = new_figure(rows=len(rows), height=0.5 + 0.9 * len(rows), sharex=True)
    for axes, (name, values) in zip(panels, rows, strict=True):
        axes.plot(values)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    panels[-1].set_xlabel("Step")
    caption = f"One episode of the champion, for up to {MOST_STEPS:,} steps."
    if len(inputs) > MOST_INPUTS or len(actions) > MOST_ACTIONS:
        caption += f" At most the first {MOST_INPUTS} inputs and {MOST_ACTIONS} actions are shown."
    return figure, caption


def _play(player: Player, steps: int) -> Transition:
    def advance(episode: Episode, _: Array) -> tuple[Episode, Transition]:
        return player.transition(episode)

    return jax.lax.scan(advance, player.begin(), length=steps)[1]  # type: ignore[arg-type]
