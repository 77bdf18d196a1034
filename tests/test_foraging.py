"""The foraging world, against a plain-Python one, and the conditions on its constants."""

import functools
import itertools
import math

import jax
import numpy as np
import pytest

from sane_jax import SAMUEL, Foraging, trees
from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.compiler.lanes import call_across_lanes
from sane_jax.engine.compiler.steppers import CPU_OVERRIDES
from sane_jax.engine.player import Player
from sane_jax.tasks.foraging import RULE_FILES, VOCABULARY, enemy_rules

TASK = Foraging()
POINT = math.tau / 16
WRITTEN = ["still"], ["food_present", "food_absent"], ["enemy"], ["careful"]


@pytest.fixture(scope="module")
def trials():
    """The episodes and transitions at every step, with the axes (rule set, step)."""

    def begin(encoding):
        genome = trees.take(encoding.sample(jax.random.key(0), 1), 0)
        key_data, limit = np.uint32([0, 1]), TASK.default_max_steps
        player = Player(TASK, encoding.policy, encoding.decode(genome), key_data, limit, False)
        return player, player.begin()

    def step(player, episode):
        after, transition = player.transition(episode)
        return after, (episode._replace(memory=()), after._replace(memory=()), transition)

    def play(encodings):
        players, episodes = jax.vmap(begin, 0, -1)(encodings)
        traced = jaxprs.trace(step, *trees.take((players, episodes), (..., 0)))
        across = functools.partial(call_across_lanes, traced, CPU_OVERRIDES, players)
        return jax.lax.scan(lambda each, _: across(each), episodes, length=TASK.default_max_steps)

    files = ([RULE_FILES / f"{name}.rules" for name in names] for names in WRITTEN)
    encodings = [SAMUEL(max_rules=32, seed_rules=each).encoding(TASK) for each in files]
    record = jax.device_get(jax.jit(play)(trees.stack_on_host(encodings))[1])
    ends = record[1].terminated.argmax(axis=0)
    return [trees.take(record, np.s_[: end + 1, ..., index]) for index, end in enumerate(ends)]


def test_still_robots_starve_seeds_do_badly_and_careful_rules_do_well(trials):
    still, seeds, _, careful = (trees.take(after, -1) for _, after, _ in trials)
    assert all(episode.terminated for episode in (still, seeds, careful))
    assert still.state.energy == 0 and still.state.episodes < 100
    assert seeds.total_reward < 30 and not TASK.succeeded(seeds)
    assert careful.state.episodes == 400 and TASK.succeeded(careful)


def locate(robot, x, y):
    bearing = math.atan2(y - robot.y, x - robot.x) / POINT - robot.heading
    return math.dist((x, y), robot[:2]), bearing


def moved(robot, speed, turn):
    heading = (robot.heading + turn) % 16
    x, y = robot.x + speed * math.cos(heading * POINT), robot.y + speed * math.sin(heading * POINT)
    return min(max(x, -50), 50), min(max(y, -50), 50), heading, speed


def sensed(world, robot, other):
    present = world.pellet.wait == 0
    food = locate(robot, *world.pellet[:2]) if present else (100, 0)
    own = present, world.clock, world.energy, robot.heading, robot.speed
    return np.array([*own, *locate(robot, 0, 0), *locate(robot, *other[:2]), *food], float)


def enemy_rule_for(readings):
    rules = enemy_rules().intervals
    offsets = (np.array(readings)[..., None, :] - rules.low[:, :11]) % VOCABULARY.levels[:11]
    return np.all(offsets <= rules.span[:, :11], axis=-1)


@pytest.mark.parametrize("rule_set", [0, 1, 2])
def test_each_step_agrees_with_plain_python(trials, rule_set):
    first, step = np.array([sensor[1:3] for sensor in VOCABULARY.sensors]).T
    levels, cyclic = VOCABULARY.levels[:11], VOCABULARY.cyclic[:11]
    for index in range(min(600, len(trials[rule_set][0].steps))):
        before, after, transition = trees.take(trials[rule_set], index)
        old, new, pellet = before.state, after.state, before.state.pellet
        error = transition.observation - sensed(old, old.robot, old.enemy)
        assert abs(np.where(cyclic, (error + 8) % 16 - 8, error)).max() < 0.01

        speed, turn = 2 * transition.action[0], transition.action[1] - 4
        assert new.robot == pytest.approx(moved(old.robot, speed, turn), abs=1e-3)
        enemy_turn = (new.enemy.heading - old.enemy.heading + 8) % 16 - 8
        assert new.enemy == pytest.approx(moved(old.enemy, new.enemy.speed, enemy_turn), abs=1e-3)
        exact = (sensed(old, old.enemy, old.robot) - first) / step
        near = np.round(exact + np.array([[-0.01], [0.01]]))  # either side of a boundary will do
        rules = enemy_rule_for(np.where(cyclic, near, near.clip(0, levels - 1))).any(axis=0)
        low, span = (each[rules, 11:] for each in enemy_rules().intervals)
        action = np.array([new.enemy.speed / 2, enemy_turn + 4])
        assert np.any(np.all((low <= action) & (action <= low + span), axis=1))

        ours, theirs = (math.dist(robot[:2], pellet[:2]) for robot in (new.robot, new.enemy))
        eaten = pellet.wait == 0 and min(ours, theirs) <= 6
        energy = old.energy - 0.2 - 0.04 * (speed + abs(turn)) + 12 * (eaten and ours <= theirs)
        assert new.energy == pytest.approx(min(max(energy, 0), 100), abs=1e-3)
        ended = eaten or (pellet.wait == 0 and old.clock == 11)
        assert new.episodes == old.episodes + ended
        assert new.clock == (0 if pellet.wait == 1 else old.clock + 1)
        assert transition.reward == pytest.approx(new.energy / 400 * ended)
        assert transition.terminated == (new.energy == 0)
        assert ended or new.pellet == (*pellet[:2], max(pellet.wait - 1, 0))


def test_pellets_appear_all_round_a_ring_at_random_times(trials):
    before, after, _ = trials[3]
    x, y, wait = trees.take(after.state.pellet, after.state.episodes > before.state.episodes)
    assert np.hypot(x, y).min() == pytest.approx(27, abs=0.2)
    assert np.hypot(x, y).max() == pytest.approx(33, abs=0.2)
    assert np.histogram(np.arctan2(y, x), 8, (-math.pi, math.pi))[0].min() > 25
    assert set(wait) == set(range(1, 9))


def test_exactly_one_of_the_enemys_rules_matches_any_reading():
    constrained = np.any(enemy_rules().intervals.span < VOCABULARY.levels - 1, axis=0)
    levels = map(range, np.where(constrained, VOCABULARY.levels, 1)[:11])
    assert (enemy_rule_for(list(itertools.product(*levels))).sum(axis=-1) == 1).all()
