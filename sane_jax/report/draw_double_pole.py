"""The picture of a cart with two poles."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from sane_jax.report import draw_cartpole
from sane_jax.report.plots import COLOURS
from sane_jax.tasks.double_pole import DoublePole, DoublePoleState

SHORTEST_DRAWN = 0.35  # a tenth of the long pole would hide behind the cart


def draw(axes: Axes, task: DoublePole, states: DoublePoleState) -> Callable[[int], None]:
    move_cart = draw_cartpole.draw(axes, task, states)  # type: ignore[arg-type]
    (pole,) = axes.plot([], [], color=COLOURS[2], linewidth=4, solid_capstyle="round")
    ratio = task.short_pole_length / task.pole_length
    length = draw_cartpole.DRAWN_POLE * np.clip(ratio, SHORTEST_DRAWN, 1)

    def move_to(step: int) -> None:
        move_cart(step)
        position, angle = float(states.position[step]), float(states.short_angle[step])
        pole.set_data([position, position + length * np.sin(angle)], [0, length * np.cos(angle)])

    return move_to


DRAWING = draw_cartpole.DRAWING._replace(draw=draw, starts_figure=None)
