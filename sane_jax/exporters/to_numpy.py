"""A Python module that needs NumPy alone."""

import textwrap

import numpy as np

from sane_jax.exporters.graph import Program, Vector
from sane_jax.exporters.source import Listing, summary

_MODULE = '''\
"""{title}

    controller = Controller()
    action = controller(observation)  # and controller.reset() between episodes

{summary}
"""

import numpy as np

OBSERVATION_SIZE = {program.observation_size}
NOISE_SIZE = {program.noise_size}
{tables}


def step(observation, memory=INITIAL_MEMORY, noise=()):
    """The action and the next memory."""
    observation, memory, noise = (np.array(x, np.float32) for x in (observation, memory, noise))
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
        noise = self.random.random(NOISE_SIZE, np.float32)
        action, self.memory = step(observation, self.memory, noise)
        return action
'''


def write(program: Program, name: str, title: str) -> bytes:
    listing = _NumPy(program)
    action = listing.name(program.action)
    if program.action_shape:
        action += ".astype(np.int64)" if program.discrete else ".copy()"
    else:
        action = f"{'int' if program.discrete else 'float'}({action}[0])"
    next_memory = listing.name(program.next_memory) if program.next_memory else "memory"
    listing.table("initial_memory", program.initial_memory)
    return _MODULE.format(
        title=title,
        summary=summary(program),
        program=program,
        tables="\n".join(listing.tables),
        statements=textwrap.indent("\n".join(listing.statements), "    "),
        action=action,
        next_memory=next_memory,
    ).encode()


class _NumPy(Listing):
    language = "numpy"

    def number(self, value: np.float32) -> str:
        return str(value).replace("inf", "np.inf").replace("nan", "np.nan")

    def table(self, name: str, values: np.ndarray) -> str:
        make = "np.array" if values.dtype.kind == "i" else "np.float32"
        self.tables.append(f"{name.upper()} = {make}({self.rows(values, '[]')})")
        return name.upper()

    def element(self, vector: Vector) -> str:
        return self.name(vector)

    def assign(self, name: str, vector: Vector, expression: str) -> None:
        self.statements.append(f"{name} = {expression}")

    def compute(self, name: str, vector: Vector, operands: list[str]) -> None:
        source = operands[0]
        match vector.op:
            case "slice":
                expression = f"{source}[{vector.data}:{vector.data + vector.size}]"
            case "take":
                expression = f"{source}[{self.table(self.new_name('places'), vector.data)}]"
            case "product":
                expression = f"{self.table(self.new_name('weights'), vector.data)} @ {source}"
            case "concatenate":
                expression = f"np.concatenate([{', '.join(operands)}])"
            case "argmax":
                expression = f"np.float32([np.argmax({source})])"
            case "largest":
                expression = f"np.max({source}, keepdims=True)"
        self.assign(name, vector, expression)
