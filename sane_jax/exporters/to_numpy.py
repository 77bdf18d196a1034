"""A Python module that needs NumPy alone."""

import base64
import textwrap
from collections.abc import Iterator

import numpy as np

from sane_jax.exporters.computation import Computation, Vector
from sane_jax.exporters.description import list_inputs, summary
from sane_jax.exporters.operations import ELEMENTWISE
from sane_jax.exporters.source import LINE_LENGTH, Listing
from sane_jax.layouts import ArrayLayout, Layout

_LONGEST_LITERAL = 1_000  # a longer table is packed, which is smaller and quicker to import
_MODULE = '''\
"""{title}

    controller = Controller()
    action = controller(observation)  # and controller.reset() between episodes

{summary}
"""

{imports}import numpy as np
{helpers}

REAL = np.{computation.dtype}
OBSERVATION_SIZE = {computation.observation_size}
NOISE_SIZE = {computation.noise_size}
INPUTS = {inputs!r}
{tables}


@np.errstate(all="ignore")  # both sides of each choice are computed, and one may overflow
def step(observation, memory=INITIAL_MEMORY, noise=()):
    """The action and the next memory."""
{reading}
    observation, memory, noise = (np.array(x, REAL) for x in (observation, memory, noise))
    shapes = (OBSERVATION_SIZE,), INITIAL_MEMORY.shape, (NOISE_SIZE,)
    if (observation.shape, memory.shape, noise.shape) != shapes:
        raise ValueError(f"observation, memory and noise must have the shapes {{shapes}}.")
{statements}
    return {action}, {next_memory}


class Controller:
    """Observation in, action out. It keeps the memory, and draws any noise from `seed`."""

    def __init__(self, seed=None):
        self.random = np.random.default_rng(seed)
        self.reset()

    def reset(self):
        self.memory = INITIAL_MEMORY

    def __call__(self, observation):
        noise = self.random.random(NOISE_SIZE, REAL)
        action, self.memory = step(observation, self.memory, noise)
        return action
'''
# Functions that a module holds only if it calls them.
_HELPERS = {
    "flat": """
def flat(name, value, shape):
    if np.shape(value) not in (shape, (int(np.prod(shape)),)):
        raise ValueError(f"The shapes differ: {name} needs {shape}, and has {np.shape(value)}.")
    return np.ravel(value)
""",
    "erf": """
def erf(x):
    return np.vectorize(math.erf, otypes=[REAL])(x)
""",
    "grid": '''
def grid(first, shape, strides):
    """The indices of a slice, a transpose or a broadcast."""
    return first + np.tensordot(strides, np.indices(shape), 1).ravel()
''',
    "windows": '''
def windows(x, fill, shape, kernel, strides, dilation, padding):
    """With the axes (image, channel, position, place in the window)."""
    x = np.pad(x.reshape(shape), [(0, 0), (0, 0), *padding], constant_values=fill)
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation)]
    x = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    x = x[(..., *(slice(None, None, every) for every in strides + dilation))]
    return x.reshape(*shape[:2], -1, np.prod(kernel))
''',
    "convolve": """
def convolve(x, kernels, features, groups):
    x = x.swapaxes(2, 3).reshape(len(x), groups, -1, x.shape[2])
    return (kernels.reshape(groups, features // groups, -1) @ x).ravel()
""",
}
_IMPORTS = {"base64": "base64.b64decode(", "math": "math.erf"}


def write(computation: Computation, name: str, title: str) -> bytes:
    listing = _NumPy(computation)
    action = _action(
        computation.action_layout, _pieces(computation, listing.name(computation.action))
    )
    next_memory = listing.name(computation.next_memory) if computation.next_memory else "memory"
    listing.table("initial_memory", computation.initial_memory)
    reading = _reading(computation.observation_layout)
    code = "\n".join([reading, *listing.tables, *listing.statements])
    helpers = "".join(f"\n{source}" for each, source in _HELPERS.items() if f"{each}(" in code)
    imports = [f"import {each}\n" for each, use in _IMPORTS.items() if use in code + helpers]
    return _MODULE.format(
        title=title,
        summary=summary(computation),
        computation=computation,
        imports="".join(imports) + "\n" * bool(imports),
        helpers=helpers,
        inputs=list_inputs(computation),
        tables="\n".join(listing.tables),
        reading=textwrap.indent(reading, "    "),
        statements=textwrap.indent("\n".join(listing.statements), "    "),
        action=action,
        next_memory=next_memory,
    ).encode()


def _reading(layout: Layout) -> str:
    """A statement that turns the environment's own observation into one vector."""

    def accesses(layout: Layout, value: str) -> list[str]:
        if isinstance(layout, ArrayLayout):
            return [value]
        form = "getattr({}, {!r})" if layout.container == "record" else "{}[{!r}]"
        parts = zip(layout.keys, layout.parts, strict=True)
        return [each for key, part in parts for each in accesses(part, form.format(value, key))]

    named = zip(layout.arrays(), accesses(layout, "observation"), strict=True)
    calls = [f"flat({name!r}, {value}, {array.shape})" for (name, array), value in named]
    if isinstance(layout, ArrayLayout):
        return f"observation = {calls[0]}"
    lines = "".join(f"        {call},\n" for call in calls)
    condition = "if not isinstance(observation, np.ndarray):"
    return f"{condition}\n    observation = np.concatenate([\n{lines}    ])"


def _pieces(computation: Computation, action: str) -> Iterator[str]:
    first = 0
    for _, array in computation.action_layout.arrays():
        if array.shape:
            numbers = f"{action}[{first}:{first + array.count}]"
            yield f"{numbers}.reshape({array.shape}).astype({array.dtype!r})"
        else:
            yield f"{action}[{first}].astype({array.dtype!r}).item()"
        first += array.count


def _action(layout: Layout, pieces: Iterator[str]) -> str:
    """An expression for the environment's own action."""
    if isinstance(layout, ArrayLayout):
        return next(pieces)
    parts = [_action(part, pieces) for part in layout.parts]
    if layout.container == "tuple":
        return f"({', '.join(parts)},)"
    entries = (f"{key!r}: {part}" for key, part in zip(layout.keys, parts, strict=True))
    return f"{{{', '.join(entries)}}}"


class _NumPy(Listing):
    def template(self, op: str) -> str:
        return ELEMENTWISE[op].numpy

    def number(self, value: np.floating) -> str:
        return str(value).replace("inf", "np.inf").replace("nan", "np.nan")

    def table(self, name: str, values: np.ndarray) -> str:
        if len(values) > _LONGEST_LITERAL:
            little = values.astype("<i4" if values.dtype.kind == "i" else f"<f{values.itemsize}")
            text, width = base64.b64encode(little.tobytes()).decode(), LINE_LENGTH - 8
            lines = "".join(f'    "{text[at : at + width]}"\n' for at in range(0, len(text), width))
            literal = f"np.frombuffer(base64.b64decode(\n{lines}), {little.dtype.str!r})"
        else:
            make = "np.array" if values.dtype.kind == "i" else "REAL"
            literal = f"{make}({self.rows(values, '[]')})"
        return self._define(name, literal)

    def element(self, vector: Vector) -> str:
        return self.name(vector)

    def assign(self, name: str, vector: Vector, expression: str) -> None:
        self.statements.append(f"{name} = {expression}")

    def compute(self, name: str, vector: Vector, operands: list[str]) -> None:
        source, data = operands[0], vector.data
        match vector.op:
            case "view" if data.strides == (1,):
                expression = f"{source}[{data.first}:{data.first + vector.size}]"
            case "view":
                places = self._define(self.new_name("places"), f"grid{tuple(data)}")
                expression = f"{source}[{places}]"
            case "take":
                expression = f"{source}[{self.table(self.new_name('places'), data)}]"
            case "concatenate":
                expression = f"np.concatenate([{', '.join(operands)}])"
            case "matmul" if data.batch == data.rows == 1:
                expression = f"{source} @ {operands[1]}.reshape{data[2:]}"
            case "matmul":
                right = f"{operands[1]}.reshape{(data.batch, *data[2:])}"
                expression = f"({source}.reshape{data[:3]} @ {right}).ravel()"
            case "convolve":
                patches = f"windows({source}, 0, *{data[:5]})"
                expression = f"convolve({patches}, {operands[1]}, {data.features}, {data.groups})"
            case "max_pool":
                expression = f"windows({source}, -np.inf, *{data[:5]}).max(axis=3).ravel()"
            case "argmax":
                expression = f"{source}.reshape({vector.size}, -1).argmax(axis=1).astype(REAL)"
            case _:
                method = vector.op.removesuffix("_of")
                expression = f"{source}.reshape({vector.size}, -1).{method}(axis=1)"
        self.assign(name, vector, expression)

    def _define(self, name: str, expression: str) -> str:
        self.tables.append(f"{name.upper()} = {expression}")
        return name.upper()
