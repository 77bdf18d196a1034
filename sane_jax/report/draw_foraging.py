"""The picture of the foraging room, after figure 3 of the CCGA paper."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from sane_jax.report.animation import Drawing
from sane_jax.report.plots import COLOURS, GREY
from sane_jax.tasks.foraging import FULL, POINTS, REACH, WALL, Foraging, World

BODY = REACH - 1.5  # so that a robot eats the pellet that it touches


def draw(axes: Axes, task: Foraging, states: World) -> Callable[[int], None]:
    edge = WALL + BODY
    axes.set(xlim=(-edge - 2, edge + 2), ylim=(-edge - 2, edge + 13), aspect="equal")
    axes.add_patch(Rectangle((-edge, -edge), 2 * edge, 2 * edge, fill=False, color=GREY))
    axes.add_patch(Rectangle((-edge, edge + 3), 2 * edge, 2, color="#e6eaee"))
    gauge = axes.add_patch(Rectangle((-edge, edge + 3), 0, 2, color=COLOURS[0]))
    caption = axes.text(-edge, edge + 7, "", color=COLOURS[6])

    robots, pellets = (states.robot, states.enemy), states.pellet
    # The step at which each food episode ended, and which robot was then on its pellet.
    ends = np.flatnonzero(np.diff(states.episodes)) + 1
    x, y = pellets.x[ends - 1], pellets.y[ends - 1]
    gaps = np.array([np.hypot(robot.x[ends] - x, robot.y[ends] - y) for robot in robots])
    eater = np.where(gaps.min(axis=0) <= REACH, gaps.argmin(axis=0), -1)
    eaten = [axes.plot([], [], "o", color=colour, alpha=0.5)[0] for colour in COLOURS[:2]]
    (pellet,) = axes.plot([], [], ".", color="black", zorder=4)
    halo = axes.add_patch(Circle((0, 0), 2.2, facecolor="white", edgecolor="black", zorder=3))
    bodies = [axes.add_patch(Circle((0, 0), BODY, color=c, zorder=5)) for c in COLOURS[:2]]
    noses = [axes.plot([], [], color="white", linewidth=2, zorder=6)[0] for _ in robots]

    def move_to(step: int) -> None:
        scores = []
        for index, robot in enumerate(robots):
            centre = np.array([robot.x[step], robot.y[step]])
            angle = 2 * np.pi * robot.heading[step] / POINTS
            tip = centre + BODY * np.array([np.cos(angle), np.sin(angle)])
            bodies[index].set(center=centre)
            noses[index].set_data(*np.transpose([centre, tip]))
            own = (eater == index) & (ends <= step)
            eaten[index].set_data(x[own], y[own])
            scores.append(own.sum())
        present = bool(pellets.wait[step] == 0)
        halo.set(center=(pellets.x[step], pellets.y[step]), visible=present)
        pellet.set(data=([pellets.x[step]], [pellets.y[step]]), visible=present)
        gauge.set(width=2 * edge * states.energy[step] / FULL)
        tally = f"{scores[0]} pellets to the enemy's {scores[1]}"
        caption.set_text(f"Energy {states.energy[step]:.0f}, with {tally}")

    return move_to


DRAWING = Drawing(draw, (4.2, 4.6), steps=240, milliseconds_per_frame=120)
