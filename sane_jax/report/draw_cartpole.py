"""The picture of a cart and its pole."""

from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sane_jax.report.animation import Drawing, steps_lasted
from sane_jax.report.plots import COLOURS, GREY, new_figure
from sane_jax.tasks.cartpole import STATE_RANGE, TRACK_LIMIT, CartPole, CartPoleState
from sane_jax.training.controller import Controller

CART_WIDTH, CART_HEIGHT = 0.5, 0.24
DRAWN_POLE = 1.1  # whatever its length, so that it always fits
MAP_CELLS = 32
_MAP_AXES = ("Position, m", "Velocity, m/s", "Angle, degrees", "Angular velocity, degrees/s")


def draw(axes: Axes, task: CartPole, states: CartPoleState) -> Callable[[int], None]:
    edge = TRACK_LIMIT + CART_WIDTH / 2
    axes.set(xlim=(-3, 3), ylim=(-0.35, 1.55))
    axes.plot([-edge, -edge, edge, edge], [0.1, -0.14, -0.14, 0.1], color=GREY, linewidth=2)
    cart = Rectangle((0, -CART_HEIGHT / 2), CART_WIDTH, CART_HEIGHT, color=COLOURS[0])
    axes.add_patch(cart)
    (pole,) = axes.plot([], [], color=COLOURS[1], linewidth=5, solid_capstyle="round")
    clock = axes.text(-edge, 1.3, "", color=GREY)

    def move_to(step: int) -> None:
        position, angle = float(states.position[step]), float(states.angle[step])
        cart.set_x(position - CART_WIDTH / 2)
        tip = position + DRAWN_POLE * np.sin(angle), DRAWN_POLE * np.cos(angle)
        pole.set_data([position, tip[0]], [0, tip[1]])
        clock.set_text(f"{step * task.time_step:.0f} s")

    return move_to


def starts_figure(champion: Controller, task: CartPole) -> tuple[Figure, str]:
    """Two slices through the space of starts: the cart's, and the pole's."""
    centres = (2 * np.arange(MAP_CELLS) + 1) / MAP_CELLS - 1
    starts = np.zeros((4, 2, MAP_CELLS, MAP_CELLS), np.float32)
    starts[:2, 0] = starts[2:, 1] = np.meshgrid(centres, centres)
    states = CartPoleState(*starts.reshape(4, -1) * STATE_RANGE[:, None])
    lasted = steps_lasted(champion, task.for_testing(), states, task.test_steps)

    figure, panels = new_figure(2, height=3.7)
    limits = np.concatenate([STATE_RANGE[:2], np.degrees(STATE_RANGE[2:])]).reshape(2, 2)
    colours = matplotlib.colormaps["Greys_r"].with_extremes(over=COLOURS[2])
    titles = ("With the pole upright", "With the cart at rest in the middle")
    for index, steps in enumerate(lasted.reshape(2, MAP_CELLS, MAP_CELLS)):
        (x, y), axes = limits[index], panels[index]
        norm = LogNorm(1, task.test_steps - 0.5)
        cells = np.maximum(steps, 1)
        image = axes.pcolormesh(x * centres, y * centres, cells, cmap=colours, norm=norm)
        saved = np.mean(steps == task.test_steps)
        axes.set(xlabel=_MAP_AXES[2 * index], ylabel=_MAP_AXES[2 * index + 1])
        axes.set_title(f"{titles[index]}: {saved:.0%}")
    figure.colorbar(image, ax=panels, extend="max", format="%g", label="Steps balanced")
    return figure, f"Green starts are balanced for {task.test_steps:,} steps. Some can't be saved."


DRAWING = Drawing(draw, (6.0, 1.9), steps=300, steps_per_frame=2, starts_figure=starts_figure)
