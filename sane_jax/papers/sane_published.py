"""The figures that Moriarty and Miikkulainen 1996 print."""

import dataclasses
from typing import Any, NamedTuple

from sane_jax.algorithms import genitor, sane
from sane_jax.learners import ahc1, ahc2, qlearning
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.report.statistics import Sample, Verdict

RUNS = 50
SIGNIFICANCE = 0.01
STARTS = {"centered": "Table 3", "random": "Table 4"}


class Spread(NamedTuple):
    mean: float
    best: float
    worst: float
    deviation: float
    failures: int = 0

    @property
    def sample(self) -> Sample:
        return Sample(self.mean, self.deviation, RUNS - self.failures)


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    name: str
    folder: str
    algorithm: Algorithm
    seconds: dict[str, Spread]  # by start
    episodes: dict[str, Spread]
    generalization: Spread  # in percent


class Claim(NamedTuple):
    text: str
    published: str
    ours: str
    verdict: Verdict

    def as_row(self) -> dict[str, Any]:
        return dict(zip(("Claim", "Published", "Ours", "Verdict"), self, strict=True))


AHC1 = Method(
    *("1-layer AHC", "ahc1", ahc1.AHC1()),
    {"centered": Spread(130.6, 17, 3017, 423.6), "random": Spread(49.4, 14, 250, 52.6)},
    {"centered": Spread(232, 32, 5003, 709), "random": Spread(430, 80, 7373, 1071, failures=3)},
    Spread(50, 76, 2, 16),
)
AHC2 = Method(
    *("2-layer AHC", "ahc2", ahc2.AHC2()),
    {"centered": Spread(99.1, 17, 863, 158.6), "random": Spread(83.8, 13, 311, 61.6)},
    {
        "centered": Spread(8976, 3963, 41308, 7573, failures=4),
        "random": Spread(12513, 3458, 45922, 9338, failures=14),
    },
    Spread(44, 76, 5, 20),
)
Q_LEARNING = Method(
    *("Q-learning", "qlearning", qlearning.QLearning()),
    {"centered": Spread(19.8, 5, 99, 17.9), "random": Spread(12.2, 4, 41, 7.8)},
    {"centered": Spread(1975, 366, 10164, 1919), "random": Spread(2402, 426, 10056, 1903)},
    Spread(41, 61, 13, 11),
)
GENITOR = Method(
    *("GENITOR", "genitor", genitor.GENITOR()),
    {"centered": Spread(9.5, 4, 45, 7.4), "random": Spread(9.8, 4, 54, 7.9)},
    {"centered": Spread(1846, 272, 7052, 1396), "random": Spread(2578, 415, 12964, 2092)},
    Spread(48, 81, 2, 23),
)
SANE = Method(
    *("SANE", "sane", sane.SANE()),
    {"centered": Spread(5.9, 4, 8, 0.6), "random": Spread(5.2, 4, 9, 1.1)},
    {"centered": Spread(535, 70, 1910, 329), "random": Spread(1691, 46, 4461, 984)},
    Spread(48, 81, 1, 25),
)
METHODS = (AHC1, AHC2, Q_LEARNING, GENITOR, SANE)

#: The pairs that the paper says differ significantly, or don't.
EPISODES_ALIKE = [(Q_LEARNING, GENITOR)]
GENERALIZATION_DIFFERS = [(AHC1, Q_LEARNING), (Q_LEARNING, GENITOR), (Q_LEARNING, SANE)]


class LongPole(NamedTuple):
    """Section 6, of 10 runs. Generations and diversity are means over the solved ones."""

    solved: int
    generations: float
    diversity: float


LONG_POLE_RUNS = 10
LONG_POLE = {"SANE": LongPole(10, 67, 0.38), "GA": LongPole(3, (69 + 76 + 480) / 3, 0.14)}
#: By generation, as the text describes figure 4.
DIVERSITY = {"SANE": {100: 0.35}, "GA": {50: 0.25, 100: 0.05}}
PLATEAU = 100
LOWEST_SANE_DIVERSITY = 0.32
