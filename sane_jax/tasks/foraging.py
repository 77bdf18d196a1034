"""The foraging robot of Potter, De Jong and Grefenstette 1995.

The paper gives no constants, so this world is a reconstruction. They were fixed before any
evolution, such that a still robot dies, the seed rules score well under 70 and careful ones over.
"""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.component import setting
from sane_jax.protocols.task import FAST_KEYS, Episode, Task
from sane_jax.protocols.vocabulary import Scale, Vocabulary
from sane_jax.rules.arrays import Intervals, Rules
from sane_jax.rules.rule_system import draw_levels, once
from sane_jax.rules.text import read_rules
from sane_jax.spaces import Box, MultiDiscrete
from sane_jax.taylor import sine_and_cosine

RULE_FILES = Path(__file__).with_name("foraging_rules")
WALL = 50.0  # from the centre
REACH = 6.0  # within which a robot eats a pellet
RING, RING_SPREAD = 30.0, 3.0
LONGEST_WAIT = 8  # steps before a pellet appears
SHELF_LIFE = 12  # steps after which an uneaten pellet goes
POINTS = 16  # of the compass, counted anticlockwise: the unit of headings, bearings and turns
FULL = 100.0
GOOD_FITNESS = 70.0

SPEED, TURN = Scale("speed", 0, 2, 6), Scale("turn", -4, 1, 9)
VOCABULARY = Vocabulary(
    sensors=(
        Scale("food", 0, 1, 2, words=("absent", "present")),
        Scale("clock", 0, 1, 16),
        Scale("energy", 0, 10, 11),
        Scale("heading", 0, 1, POINTS, cyclic=True),
        SPEED._replace(name="current_speed"),
        Scale("center_range", 0, 5, 15),
        Scale("center_bearing", -POINTS // 2, 1, POINTS, cyclic=True),
        Scale("enemy_range", 0, 10, 11),
        Scale("enemy_bearing", -POINTS // 2, 1, POINTS, cyclic=True),
        Scale("food_range", 0, 10, 11),
        Scale("food_bearing", -POINTS // 2, 1, POINTS, cyclic=True),
    ),
    effectors=(SPEED, TURN),
)
_OUT_OF_SIGHT = 100.0  # food_range when there is no pellet


class Robot(NamedTuple):
    x: Float[Array, ""]
    y: Float[Array, ""]
    heading: Float[Array, ""]
    speed: Float[Array, ""]


class Pellet(NamedTuple):
    x: Float[Array, ""]
    y: Float[Array, ""]
    wait: Int[Array, ""]  # steps until it appears; 0 while it is there


class World(NamedTuple):
    robot: Robot
    enemy: Robot
    pellet: Pellet
    energy: Float[Array, ""]
    clock: Int[Array, ""]  # steps since a pellet last appeared
    episodes: Int[Array, ""]  # that have ended


class Foraging(Task):
    """Keep a robot's energy up by beating an enemy to pellets of food.

    One episode of the engine is a whole trial: a run of food episodes, each of which ends when
    its pellet is eaten or goes. Energy and positions carry over from one to the next.

    Observation: the eleven sensors of `VOCABULARY`, before they are rounded.
    Action: a level of speed (0 to 10) and one of turn (-4 to 4).
    Reward: the energy at the end of each food episode, divided by their number.
    Ending: the last food episode, or no energy. A mean energy of 70 is success.
    """

    episodes_per_trial: int = setting(default=400, minimum=1, maximum=1_000_000)  # type: ignore[misc]
    initial_energy: float = setting(default=50.0, above=0, maximum=FULL)
    pellet_energy: float = setting(default=12.0, minimum=0)
    resting_cost: float = setting(default=0.2, minimum=0)  # of every step
    speed_cost: float = setting(default=0.04, minimum=0)  # of each unit travelled
    turning_cost: float = setting(default=0.04, minimum=0)  # of each point turned

    vocabulary = VOCABULARY
    observation_names = tuple(sensor.name for sensor in VOCABULARY.sensors)
    observation_space = Box(
        [sensor.first for sensor in VOCABULARY.sensors],
        [sensor.first + sensor.step * (sensor.levels - 1) for sensor in VOCABULARY.sensors],
    )
    action_space = MultiDiscrete([SPEED.levels, TURN.levels])
    seed_rules = (RULE_FILES / "food_present.rules", RULE_FILES / "food_absent.rules")
    typical_payoff = FULL / 2
    default_max_episodes = 7_500
    default_starts = 1  # a trial is already a mean over many episodes
    key_type = FAST_KEYS

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return self.episodes_per_trial * (LONGEST_WAIT + SHELF_LIFE)

    def reset(self, key: PRNGKeyArray) -> World:
        draws = jax.random.uniform(key, (9,))
        robot, enemy = (
            Robot(WALL * (x - 0.5), WALL * (y - 0.5), jnp.floor(POINTS * heading), jnp.zeros(()))
            for x, y, heading in (draws[:3], draws[3:6])
        )
        energy, zero = jnp.asarray(self.initial_energy, float), jnp.int32(0)
        return World(robot, enemy, _next_pellet(*draws[6:]), energy, zero, zero)

    def observe(self, state: World) -> Float[Array, " inputs"]:
        return _sense(state, state.robot, state.enemy)

    def step(
        self, state: World, action: Int[Array, " 2"], key: PRNGKeyArray
    ) -> tuple[World, Float[Array, ""], Bool[Array, ""]]:
        draws = once(jax.random.bits(key, (5,), jnp.uint32))
        robot = _move(state.robot, *action)
        enemy = _move(state.enemy, *_enemy_action(state, draws[:2]))
        robot, enemy = once((robot, enemy))
        turn = abs(TURN.first + TURN.step * action[1]).astype(float)
        cost = self.resting_cost + self.speed_cost * robot.speed + self.turning_cost * turn

        pellet, present = state.pellet, state.pellet.wait == 0
        ours, theirs = ((pellet.x - r.x) ** 2 + (pellet.y - r.y) ** 2 for r in (robot, enemy))
        eaten = present & (jnp.minimum(ours, theirs) <= REACH**2)
        gain = jnp.where(eaten & (ours <= theirs), self.pellet_energy, 0.0)
        energy = jnp.clip(state.energy - cost + gain, 0, FULL)
        energy, ended = once((energy, eaten | (present & (state.clock + 1 >= SHELF_LIFE))))

        fresh = _next_pellet(*(draws[2:] >> 8).astype(float) * 2.0**-24)
        waiting = pellet._replace(wait=jnp.maximum(pellet.wait - 1, 0))
        clock = jnp.where(pellet.wait == 1, 0, state.clock + 1)
        episodes = state.episodes + ended
        state = World(robot, enemy, trees.select(ended, fresh, waiting), energy, clock, episodes)
        reward = jnp.where(ended, energy / self.episodes_per_trial, 0.0)
        return state, reward, (energy <= 0) | (episodes >= self.episodes_per_trial)

    def succeeded(self, episode: Episode) -> Bool[Array, ""]:
        return episode.total_reward >= GOOD_FITNESS


def _next_pellet(bearing: Array, spread: Array, delay: Array) -> Pellet:
    radius = RING + RING_SPREAD * (2 * spread - 1)
    x, y = _direction(POINTS * bearing)
    return Pellet(radius * x, radius * y, 1 + (LONGEST_WAIT * delay).astype(jnp.int32))


def _move(robot: Robot, speed_level: Array, turn_level: Array) -> Robot:
    """Turn, then go. A wall stops the part of the motion that is into it."""
    heading = _wrap(robot.heading + (TURN.first + TURN.step * turn_level).astype(float), 0)
    speed = (SPEED.step * speed_level).astype(float)
    x, y = _direction(heading)
    x, y = jnp.clip(robot.x + speed * x, -WALL, WALL), jnp.clip(robot.y + speed * y, -WALL, WALL)
    return Robot(x, y, heading, speed)


def _sense(state: World, robot: Robot, other: Robot) -> Float[Array, " sensors"]:
    def locate(x: Array | float, y: Array | float) -> tuple[Array, Array]:
        east, north = x - robot.x, y - robot.y
        bearing = _wrap(_angle(east, north) - robot.heading, -POINTS / 2 - 0.5)
        return jnp.sqrt(east**2 + north**2), bearing

    present = state.pellet.wait == 0
    food_range, food_bearing = locate(state.pellet.x, state.pellet.y)
    sensors = [
        present.astype(float),
        state.clock.astype(float),
        state.energy,
        robot.heading,
        robot.speed,
        *locate(0.0, 0.0),
        *locate(other.x, other.y),
        jnp.where(present, food_range, _OUT_OF_SIGHT),
        jnp.where(present, food_bearing, 0.0),
    ]
    return once(jnp.stack(once(sensors)))


@functools.cache
def enemy_rules() -> Rules:
    return read_rules(RULE_FILES / "enemy.rules", VOCABULARY)


def _enemy_action(state: World, draws: UInt32[Array, " 2"]) -> Int[Array, " 2"]:
    """Exactly one of its rules matches any reading, so there is no bidding. It never tires."""
    readings = once(VOCABULARY.read(_sense(state, state.enemy, state.robot)))
    rules, sensors = enemy_rules().intervals, len(readings)
    conditions = trees.take(rules, np.s_[:, :sensors])
    met = conditions.contain(readings[None], VOCABULARY.levels[None, :sensors])
    matches = once(met).all(axis=1)
    proposed = (jnp.sum(matches[:, None] * each[:, sensors:], axis=0) for each in rules)
    return once(draw_levels(Intervals(*proposed), draws))


def _wrap(points: Array, least: float) -> Array:
    return points - POINTS * jnp.floor((points - least) * (1 / POINTS))


def _direction(points: Array) -> tuple[Array, Array]:
    """The cosine and sine, to 1e-5."""

    def sine(points: Array) -> Array:
        folded = POINTS / 4 - abs(_wrap(points, -POINTS / 4) - POINTS / 4)
        return sine_and_cosine(folded * (2 * math.pi / POINTS), order=9)[0]

    return sine(points + POINTS / 4), sine(points)


def _angle(east: Array, north: Array) -> Array:
    """The arctangent in compass points, to 0.005 of a point."""
    across, along = abs(north), abs(east)
    ratio = jnp.minimum(across, along) / jnp.maximum(jnp.maximum(across, along), 1e-9)
    radians = ratio * (math.pi / 4 + (1 - ratio) * (0.2447 + 0.0663 * ratio))
    points = radians * (POINTS / (2 * math.pi))
    points = jnp.where(across > along, POINTS / 4 - points, points)
    points = jnp.where(east < 0, POINTS / 2 - points, points)
    return jnp.where(north < 0, -points, points)
