"""Any pytree of parameters, as one genome."""

import collections
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.encodings.real_genes import RealGenes
from sane_jax.protocols.policy import Parameters

_BIAS_UNIT = 0.125


class Raveled(RealGenes):
    """Each gene is a parameter, measured in a unit that shrinks with its layer's fan-in.

    So one step size suits every layer of a network of any size. Units are powers of two, which
    makes `encode` and `decode` exact inverses.

    >>> import sane_jax
    >>> encoding = Raveled(policy=sane_jax.Linear(), initial={"gains": np.ones(2, np.float32)})
    >>> encoding.decode(encoding.encode({"gains": np.float32([3, -7])}))["gains"].tolist()
    [3.0, -7.0]
    """

    #: Gives the parameters' structure, and the centre of random genomes.
    initial: Parameters
    #: What each part of the genome holds. Smaller parts are padded to the size of the largest.
    split: str = setting(default="none", choices=("none", "layers", "units"))
    #: For one species' block: where it begins among the parts of the whole genome.
    first_part: Int[Array, ""] | int = 0

    @property
    def width(self) -> int:
        return self._shape()[1]

    def split_into(self, split: str) -> Self:
        encoding = self.replace(split=split)
        return encoding.replace(parts=encoding._shape()[0])

    def block(self, index: Int[Array, ""] | int, parts: int) -> Self:
        return self.replace(parts=parts, first_part=self.first_part + index * parts)

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count parts width"]:
        whole = self.encode(self.initial)
        center = jax.lax.dynamic_slice_in_dim(whole, self.first_part, self.parts)
        return center[None] + super().sample(key, count)

    def encode(self, parameters: Parameters) -> Float[Array, "parts width"]:
        leaves = jax.tree.leaves(parameters)
        genes = jnp.concatenate([jnp.ravel(leaf) / _unit(leaf) for leaf in leaves], dtype=float)
        if self.split == "none":
            return genes[None]
        genes = jnp.append(genes, 0)  # for the padding, whose index is -1
        return genes[self._table()]

    def decode(self, genome: Float[Array, "parts width"]) -> Parameters:
        leaves, genes = jax.tree.leaves(self.initial), genome.ravel()
        if self.split != "none":
            table = self._table().ravel()
            genes = genes[np.argsort(table)[np.sum(table < 0) :]]
        pieces = jnp.split(genes, np.cumsum([leaf.size for leaf in leaves])[:-1])
        arrays = [each.reshape(x.shape) * _unit(x) for each, x in zip(pieces, leaves, strict=True)]
        return jax.tree.unflatten(jax.tree.structure(self.initial), arrays)

    def _shape(self) -> tuple[int, ...]:
        if self.split == "none":
            return 1, sum(leaf.size for leaf in jax.tree.leaves(self.initial))
        return self._table().shape

    def _table(self) -> Int[np.ndarray, "parts width"]:
        """Each gene's index among the raveled parameters. A layer is the arrays of one parent."""
        layers, start = collections.defaultdict(list), 0
        for path, leaf in jax.tree.leaves_with_path(self.initial):
            units = leaf.shape[-1] if self.split == "units" and leaf.ndim else 1
            layers[path[:-1], units].append(start + np.arange(leaf.size).reshape(-1, units).T)
            start += leaf.size
        tables = [np.hstack(arrays) for arrays in layers.values()]
        width = max(table.shape[1] for table in tables)
        return np.vstack(
            [
                np.pad(each, ((0, 0), (0, width - each.shape[1])), constant_values=-1)
                for each in tables
            ]
        )


def _unit(leaf: Any) -> float:
    if leaf.ndim != 2 and leaf.size == math.prod(leaf.shape[-1:]):
        return _BIAS_UNIT
    fan_in = math.prod(leaf.shape[:-1])
    return 2.0 ** -round(math.log2(2 * max(fan_in, 2)) / 2)
