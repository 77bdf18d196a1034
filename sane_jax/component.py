"""The base of every task, policy, encoding and algorithm: an immutable, checked pytree."""

import copy
import dataclasses
import functools
import inspect
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from sane_jax.errors import SettingError

_FLOAT32 = np.finfo(np.float32)
_KINDS: dict[str, tuple[type, type, str]] = {
    "float": (numbers.Real, float, "a finite number"),
    "int": (numbers.Integral, int, "a whole number"),
    "bool": (bool, bool, "true or false"),
    "str": (str, str, "text"),
}


def setting(
    *,
    default: Any = dataclasses.MISSING,
    above: float | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: Sequence[Any] | None = None,
) -> Any:
    """A field whose value is checked when the component is made."""
    bounds = {"above": above, "minimum": minimum, "maximum": maximum, "choices": choices}
    return dataclasses.field(default=default, metadata=bounds)


class Options(dict[str, Any]):
    """A dictionary that can be a static field, since it is hashable."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(setting,))
class Component:
    """Subclasses are frozen dataclasses and pytrees.

    Floats, arrays and nested components are traced, so changing them never compiles again.
    Everything else (whole numbers, flags, text) sets a shape or picks code, and is static.
    """

    _names: ClassVar[tuple[str, ...]]
    _traced: ClassVar[tuple[str, ...]]  # set on each instance

    def __init_subclass__(cls) -> None:
        _adopt_overrides(cls)
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)
        cls._names = tuple(field.name for field in dataclasses.fields(cls))  # type: ignore[arg-type]
        # register_dataclass lets classes with equal fields share a jit cache key on JAX 0.10.
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )

    def __post_init__(self) -> None:
        values = vars(self)
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            values[field.name] = _checked(field, values[field.name])
        values["_traced"] = tuple(name for name, value in values.items() if _is_traced(value))
        self.check()

    def check(self) -> None:
        """Raise SettingError if the fields don't fit together."""

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names}

    def replace(self, **changes: Any) -> Self:
        """A copy with other values in some fields."""
        return type(self)(**self.fields() | changes)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        static = self.fields()
        children = [static.pop(name) for name in self._traced]
        return children, (type(self), self._traced, tuple(static.items()))

    def _flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        children, layout = self._flatten()
        keys = map(jax.tree_util.GetAttrKey, self._traced)
        return list(zip(keys, children, strict=True)), layout

    @classmethod
    def _unflatten(cls, layout: tuple[Any, ...], children: Any) -> Self:
        _, traced, static = layout
        component = object.__new__(cls)
        vars(component).update(static, _traced=traced, **dict(zip(traced, children, strict=True)))
        return component


def is_own(kind: type) -> bool:
    """Whether the class is this package's, and not a user's."""
    return kind.__module__.startswith("sane_jax.")


def _adopt_overrides(cls: type) -> None:
    """Give each inherited field the value that ordinary attribute lookup would find.

    A dataclass ignores an override that has no annotation, and one in any base but the first.
    """
    annotations = dict(inspect.get_annotations(cls))
    for base in cls.__mro__[1:]:
        for field in dataclasses.fields(base) if dataclasses.is_dataclass(base) else ():
            name = field.name
            owner = next(
                each
                for each in cls.__mro__
                if name in vars(each) or name in inspect.get_annotations(each)
            )
            if name in annotations or owner in base.__mro__:
                continue
            declared = vars(owner).get("__dataclass_fields__", {}).get(name)
            value = vars(owner).get(name, declared)
            if isinstance(value, property | functools.cached_property):
                annotations[name] = ClassVar  # it is now derived, and no longer a setting
                continue
            annotations[name] = (declared or field).type
            setattr(cls, name, _as_field(declared or value, field))
    cls.__annotations__ = annotations


def _as_field(value: Any, inherited: dataclasses.Field[Any]) -> Any:
    """A field with this default, and with the inherited one's bounds."""
    if isinstance(value, dataclasses.Field):
        return copy.copy(value)
    if isinstance(value, staticmethod):
        value = value.__func__
    if type(value).__hash__ is None:  # a dataclass refuses arrays and lists as plain defaults
        return dataclasses.field(default_factory=lambda: value, metadata=inherited.metadata)
    return dataclasses.field(default=value, metadata=inherited.metadata)


def _is_traced(value: Any) -> bool:
    if isinstance(value, float | Component):
        return True
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(isinstance(x, np.ndarray | np.generic | jax.Array) for x in leaves)


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    annotation = field.type.__name__ if isinstance(field.type, type) else str(field.type)
    if isinstance(value, jax.core.Tracer) or (value is None and "None" in annotation):
        return value
    if isinstance(value, list):
        value = tuple(value)
    if isinstance(value, dict) and not _is_traced(value):
        value = Options(value)
    kind = annotation.removesuffix(" | None")
    if kind in _KINDS:
        value = _converted(field.name, value, kind)
    above, minimum, maximum, choices = map(
        field.metadata.get, ("above", "minimum", "maximum", "choices")
    )
    if above is not None and value - above < float(_FLOAT32.tiny):
        raise SettingError(field.name, f"must be above {above}, not {value}.")
    if minimum is not None and value < minimum:
        raise SettingError(field.name, f"must be at least {minimum:,}, not {value:,}.")
    if maximum is not None and value > maximum:
        raise SettingError(field.name, f"must be at most {maximum:,}, not {value:,}.")
    if choices is not None and value not in choices:
        listed = ", ".join(map(str, choices))
        raise SettingError(field.name, f"must be one of {listed}, not {value!r}.")
    return value


def _converted(name: str, value: Any, kind: str) -> Any:
    accepted, convert, description = _KINDS[kind]
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.ndim == 0:
        value = value.item()
    if kind == "int" and isinstance(value, float) and value.is_integer():
        value = int(value)  # 2e5 is a natural way to type a budget
    fits = isinstance(value, accepted) and isinstance(value, bool) == (kind == "bool")
    if not fits or (kind == "float" and not abs(value) <= float(_FLOAT32.max)):
        raise SettingError(name, f"must be {description}, not {value!r}.")
    return convert(value)
