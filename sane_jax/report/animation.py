"""Replaying a champion, and drawing the replay."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from sane_jax import trees
from sane_jax.engine.afresh import call_afresh
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode, Task, TaskState
from sane_jax.training.controller import Controller

_PALETTE_SIZE = 64


class Drawing(NamedTuple):
    """How a task is pictured."""

    #: Draws what stays still, given the task and its states with a leading axis of steps.
    #: It returns a function that moves the picture to a step.
    draw: Callable[[Axes, Any, Any], Callable[[int], None]]
    inches: tuple[float, float]
    steps: int  # the most that are shown
    steps_per_frame: int = 1
    milliseconds_per_frame: int = 40
    #: A map of the starts that a champion succeeds from, with its caption.
    starts_figure: Callable[[Controller, Any], tuple[Figure, str]] | None = None


def player_of(
    champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"], steps: int
) -> Player:
    """For one episode of up to `steps`, with learning off."""
    return Player(task, champion.policy, champion.parameters, key_data, steps, False)  # type: ignore[arg-type]


def replay(
    champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"], steps: int
) -> Episode:
    """An episode with learning off, from its start to its end, with a leading axis of steps."""
    player = player_of(champion, task, key_data, steps)
    episodes = jax.device_get(call_afresh(lambda each: _play(each, steps), player))
    return trees.take(episodes, slice(episodes.steps[-1] + 1))


def _play(player: Player, steps: int) -> Episode:
    def advance(episode: Episode, _: Array) -> tuple[Episode, Episode]:
        return player.step(episode), episode._replace(memory=())

    return jax.lax.scan(advance, player.begin(), length=steps + 1)[1]  # type: ignore[arg-type]


def steps_lasted(
    champion: Controller, task: Task, starts: TaskState, steps: int
) -> Int[np.ndarray, " starts"]:
    """For each of a stack of states, the steps taken without ending, with learning off."""
    key_data = np.array([champion.seed, 0], np.uint32)
    player = player_of(champion, task, key_data, steps)
    return np.asarray(call_afresh(_last, player, starts))


def _last(player: Player, starts: TaskState) -> Int[Array, " starts"]:
    def play(start: TaskState, number: UInt32[Array, ""]) -> Int[Array, ""]:
        own = player._replace(key_data=player.key_data.at[1].set(number), learning=False)  # type: ignore[arg-type]
        end = jax.lax.while_loop(own.is_running, own.step, own.begin()._replace(state=start))
        return end.steps - end.terminated

    numbers = np.arange(trees.length(starts), dtype=np.uint32)
    return jax.lax.map(lambda each: play(*each), (starts, numbers))


def animate(
    drawing: Drawing, champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"]
) -> bytes:
    """A GIF of one episode."""
    episodes = replay(champion, task, key_data, drawing.steps)
    figure = Figure(drawing.inches, dpi=100)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    move_to = drawing.draw(axes, task, episodes.state)

    frames: list[Image.Image] = []
    last = len(episodes.steps) - 1
    for step in [*range(0, last, drawing.steps_per_frame), last]:
        move_to(step)
        canvas.draw()
        frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(frame.quantize(_PALETTE_SIZE, Image.Quantize.FASTOCTREE))
    durations = [drawing.milliseconds_per_frame] * (len(frames) - 1) + [1_000]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return gif.getvalue()
