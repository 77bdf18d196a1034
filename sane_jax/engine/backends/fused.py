"""The fused path: a Pallas Mosaic GPU kernel with the time loop inside it.

Each thread plays one episode, with its weights and state in registers. The kernel knows nothing of
what it steps: it is handed the same unrolled function that the CPU runs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped

from sane_jax.errors import SettingError

THREADS = 128  # one warpgroup
OLDEST_JAX = (0, 11, 2)
OLDEST_CARD = 9.0  # Hopper

Scalars = list[Shaped[Array, " lanes"]]


def check_device(device: jax.Device) -> None:
    if device.platform != "gpu" or float(device.compute_capability) < OLDEST_CARD:
        problem = f"=fused needs an NVIDIA Hopper GPU or newer, not {device.device_kind}."
        raise SettingError("kernel", f"{problem} Use kernel=portable.")
    if jax.__version_info__ < OLDEST_JAX:
        problem = (
            f"=fused needs JAX {'.'.join(map(str, OLDEST_JAX))}, and so Python 3.12, or newer."
        )
        raise SettingError("kernel", f"{problem} Upgrade, or use kernel=portable.")


def repeat(
    step: Callable[[Scalars, Scalars], Scalars],
    constants: Scalars,
    carried: Scalars,
    running: Bool[Array, " lanes"],
    steps: Int[Array, ""],
) -> Scalars:
    """Apply `step` to the carried scalars `steps` times, in every block that has a running lane."""
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def widen(scalars: Sequence[Array]) -> Scalars:
        # Flags cross memory and the loop's edge as 32-bit words.
        return [x.astype(jnp.int32) if x.dtype == bool else x for x in scalars]

    def narrow(words: Sequence[Array], like: Scalars) -> Scalars:
        return [w != 0 if x.dtype == bool else w for w, x in zip(words, like, strict=True)]

    def kernel(steps_ref: Any, *refs: Any) -> None:
        block = lax.axis_index("block")
        lanes = pl.ds(block * THREADS, THREADS)
        one_each = plgpu.Layout.WG_STRIDED((THREADS,), vec_size=1)
        inputs, outputs = refs[: -len(carried)], refs[-len(carried) :]
        load: Any = plgpu.load  # whose signature differs in the JAX versions that can't run this
        words = [load(ref.at[lanes], layout=one_each, optimized=False) for ref in inputs]
        fixed = narrow(words[: len(constants)], constants)

        def advance(_: Array, words: Scalars) -> Scalars:
            return widen(step(fixed, narrow(words, carried)))

        words = lax.fori_loop(0, steps_ref[block], advance, words[len(constants) :])
        for ref, word in zip(outputs, words, strict=True):
            ref[lanes] = word

    block_steps = jnp.where(running.reshape(-1, THREADS).any(axis=1), steps, 0)
    launch = plgpu.kernel(
        kernel,
        out_type=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in widen(carried)],
        grid=block_steps.shape,
        grid_names=("block",),
    )
    return narrow(launch(block_steps, *widen(constants), *widen(carried)), carried)
