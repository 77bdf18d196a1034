"""What a task shows and accepts, and how a policy's raw outputs become an action."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from sane_jax.errors import SettingError
from sane_jax.layouts import ArrayLayout, Layout, layout_of

_LARGEST_BOUND = 1e9  # other libraries write "unbounded" as the largest float32


@dataclasses.dataclass(frozen=True)
class Discrete:
    """One of `choices` actions, numbered from 0. The first of the largest outputs wins."""

    choices: int

    def __post_init__(self) -> None:
        if not isinstance(self.choices, int | np.integer) or self.choices < 1:
            raise SettingError("Discrete", f"needs a count of at least 1, not {self.choices!r}.")

    @property
    def size(self) -> int:
        return int(self.choices)

    def choose(self, outputs: Float[Array, " size"]) -> Int[Array, ""]:
        return jnp.argmax(outputs)

    def sample(self, key: PRNGKeyArray) -> Int[Array, ""]:
        return jax.random.randint(key, (), 0, self.size)


@dataclasses.dataclass(frozen=True, init=False)
class MultiDiscrete:
    """Several discrete choices made at once."""

    choices: tuple[int, ...]

    def __init__(self, choices: Sequence[int]) -> None:
        object.__setattr__(self, "choices", tuple(Discrete(count).size for count in choices))
        if not self.choices:
            raise SettingError("MultiDiscrete", "needs at least one count.")

    @property
    def size(self) -> int:
        return sum(self.choices)

    def choose(self, outputs: Float[Array, " size"]) -> Int[Array, " groups"]:
        edges = itertools.pairwise([0, *itertools.accumulate(self.choices)])
        return jnp.stack([jnp.argmax(outputs[first:last]) for first, last in edges])

    def sample(self, key: PRNGKeyArray) -> Int[Array, " groups"]:
        return jax.random.randint(key, (len(self.choices),), 0, np.array(self.choices))


@dataclasses.dataclass(frozen=True, init=False)
class Box:
    """Reals between bounds: a vector, or an observation of any shape, such as an image.

    An observation's bounds are its usual range: they set the scaling, may be exceeded, and may be
    infinite, in which case the range is measured. An action's bounds are finite and are never
    exceeded. `low` and `high` are kept flat, and `layout` remembers the structure.

    >>> Box.nested({"camera": Box(0, 255, shape=(8, 8, 3)), "speed": Box([-1], [1])}).size
    193
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    layout: Layout = dataclasses.field(repr=False)

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: Sequence[int] | None = None,
        *,
        layout: Layout | None = None,
    ) -> None:
        try:
            lows, highs = np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float))
            shape = lows.shape or (1,) if shape is None else shape
            lows, highs = np.broadcast_to(lows, shape), np.broadcast_to(highs, shape)
        except ValueError:
            wanted = "of one length" if shape is None else f"that fit the shape {shape}"
            problem = f"needs two lists of numbers {wanted}, not {low!r} and {high!r}."
            raise SettingError("Box", problem) from None
        if not (lows.size and np.all(lows < highs)):
            raise SettingError("Box", f"needs each low below its high, not {lows} and {highs}.")
        object.__setattr__(self, "low", tuple(lows.ravel().tolist()))
        object.__setattr__(self, "high", tuple(highs.ravel().tolist()))
        object.__setattr__(self, "layout", layout or ArrayLayout(lows.shape))

    @classmethod
    def nested(cls, boxes: Any) -> Self:
        """The space of an observation that is a pytree, from a like pytree of Boxes."""
        parts = jax.tree.leaves(boxes)
        if not parts or not all(isinstance(part, Box) for part in parts):
            raise SettingError("Box.nested", f"needs a dict or a tuple of Boxes, not {boxes!r}.")
        low, high = np.concatenate([(part.low, part.high) for part in parts], axis=1)
        return cls(low, high, layout=layout_of(jax.tree.map(lambda part: part.layout, boxes)))

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def bounded(self) -> Bool[np.ndarray, " size"]:
        return np.maximum(np.abs(self.low), np.abs(self.high)) <= _LARGEST_BOUND

    def limits(self, dtype: Any = float) -> Float[np.ndarray, "2 size"]:
        """The bounds in the precision that JAX uses, rounded inwards so that they still hold."""
        exact = np.array([self.low, self.high])
        rounded = exact.astype(jax.dtypes.canonicalize_dtype(dtype))
        outside = np.array([rounded[0] < exact[0], rounded[1] > exact[1]])
        return np.where(outside, np.nextafter(rounded, rounded[::-1]), rounded)

    def choose(self, outputs: Float[Array, " size"]) -> Float[Array, " size"]:
        low, high = self.limits()
        return jnp.clip((high + low) / 2 + (high - low) / 2 * jnp.tanh(outputs), low, high)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " size"]:
        low, high = self.limits()
        return jax.random.uniform(key, (self.size,), minval=low, maxval=high)


ActionSpace = Discrete | MultiDiscrete | Box


def check_action_space(key: str, space: object) -> None:
    if not isinstance(space, ActionSpace):
        raise SettingError(
            key, f"must be a sane_jax.Discrete, MultiDiscrete or Box, not {space!r}."
        )
    if isinstance(space, Box) and not space.bounded.all():
        raise SettingError(key, "must have finite bounds.")
