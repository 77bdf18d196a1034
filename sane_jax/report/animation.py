"""Replaying a champion, and drawing the replay.

The task in tasks/NAME.py is drawn by analysis/draw_NAME.py, if there is one. That module has:

- `SIZE`, in inches, `STEPS`, the most to show, `STEPS_PER_FRAME` and, optionally,
  `MILLISECONDS_PER_FRAME`;
- `draw(axes, task, states)`, which draws what stays still, and returns a function that moves the
  picture to a given step. `states` is the task's state in NumPy, with a leading axis of steps;
- optionally `starts_figure(champion, task)`, a map of the starts that it saves, with a caption.
"""

import importlib
import importlib.util
import io
from types import ModuleType

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from sane_jax import trees
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode, Task, TaskState
from sane_jax.training.controller import Controller

MILLISECONDS_PER_FRAME = 40
_PALETTE_SIZE = 64


def replay(
    champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"], steps: int
) -> Episode:
    """An episode with learning off, from its start to its end, with a leading axis of steps."""
    player = Player(task, champion.policy, champion.parameters, key_data, steps, False)  # type: ignore[arg-type]
    episodes = jax.device_get(_play(player, steps))
    return trees.take(episodes, slice(episodes.steps[-1] + 1))


@jax.jit(static_argnums=1)
def _play(player: Player, steps: int) -> Episode:
    def advance(episode: Episode, _: Array) -> tuple[Episode, Episode]:
        return player.step(episode), episode._replace(memory=())

    return jax.lax.scan(advance, player.begin(), length=steps + 1)[1]  # type: ignore[arg-type]


def steps_lasted(
    champion: Controller, task: Task, starts: TaskState, steps: int
) -> Int[np.ndarray, " starts"]:
    """For each of a stack of states, the steps taken without ending, with learning off."""
    key_data = np.array([champion.seed, 0], np.uint32)
    player = Player(task, champion.policy, champion.parameters, key_data, steps, False)  # type: ignore[arg-type]
    return np.asarray(_last(player, starts))


@jax.jit
def _last(player: Player, starts: TaskState) -> Int[Array, " starts"]:
    def play(start: TaskState, number: UInt32[Array, ""]) -> Int[Array, ""]:
        own = player._replace(key_data=player.key_data.at[1].set(number), learning=False)  # type: ignore[arg-type]
        end = jax.lax.while_loop(own.is_running, own.step, own.begin()._replace(state=start))
        return end.steps - end.terminated

    numbers = np.arange(trees.length(starts), dtype=np.uint32)
    return jax.lax.map(lambda each: play(*each), (starts, numbers))


def drawing_for(task: Task) -> ModuleType | None:
    for kind in type(task).__mro__:
        package, _, module = kind.__module__.rpartition(".")
        name = f"{__package__}.draw_{module}"
        if package == "sane_jax.tasks" and importlib.util.find_spec(name):
            return importlib.import_module(name)
    return None


def animate(
    champion: Controller, task: Task, key_data: UInt32[np.ndarray, " 2"] | None = None
) -> bytes | None:
    """A GIF of one episode, or None if the task has no drawing."""
    drawing = drawing_for(task)
    if drawing is None:
        return None
    if key_data is None:
        key_data = np.array([champion.seed, 0], np.uint32)
    episodes = replay(champion, task, key_data, drawing.STEPS)
    figure = Figure(drawing.SIZE, dpi=100)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    move_to = drawing.draw(axes, task, episodes.state)

    frames: list[Image.Image] = []
    last = len(episodes.steps) - 1
    for step in [*range(0, last, drawing.STEPS_PER_FRAME), last]:
        move_to(step)
        canvas.draw()
        frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(frame.quantize(_PALETTE_SIZE, Image.Quantize.FASTOCTREE))
    duration = getattr(drawing, "MILLISECONDS_PER_FRAME", MILLISECONDS_PER_FRAME)
    durations = [duration] * (len(frames) - 1) + [1_000]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return gif.getvalue()
