import jax
import numpy as np
import pytest

from sane_jax import SANE, CartPole, SettingError, setting
from sane_jax.component import Component


def test_classes_with_equal_fields_never_share_compiled_code():
    apply = jax.jit(lambda component: component.apply())

    def make(factor):
        class Scaler(Component):
            value: float

            def apply(self):
                return self.value * factor

        return Scaler(value=1.0)

    assert [apply(make(factor)) for factor in range(150)] == list(range(150))


def test_only_shapes_and_code_choices_compile_again():
    traces = []
    observe = jax.jit(lambda *components: traces.append(components))
    observe(CartPole(pole_length=2), SANE(weight_range=1))
    observe(CartPole(pole_length=0.7), SANE(weight_range=np.float32(3.3)))
    assert len(traces) == 1
    observe(CartPole(), SANE(hidden_units=7))
    assert len(traces) == 2


@pytest.mark.parametrize("value", [-1, 0, 1e-60, float("nan"), float("inf"), 1e60, "2", None, True])
def test_a_bad_number_is_refused_by_name(value):
    with pytest.raises(SettingError, match=r"^pole_length must be"):
        CartPole(pole_length=value)


@pytest.mark.parametrize("value", [3, 7.5, "many", 10**12])
def test_a_bad_size_is_refused_by_name(value):
    with pytest.raises(SettingError, match=r"^population_size must be"):
        SANE(population_size=value)


class Long(CartPole):
    pole_length = 2


class Heavy(CartPole):
    pole_mass: float = 0.7


def test_an_override_needs_no_annotation():
    assert jax.jit(lambda task: task.pole_length)(Long()) == 2.0
    assert (Long(pole_length=3).pole_length, CartPole().pole_length) == (3.0, 0.5)
    with pytest.raises(SettingError, match="pole_length must be above 0"):
        Long(pole_length=-1)


def test_overrides_are_found_as_attributes_are():
    class Moon:
        gravity = 1.6

    class All(Moon, Long, Heavy):
        force = setting(default=3.0, maximum=5)

    class Grandchild(All):
        pass

    task = Grandchild()
    assert (task.gravity, task.pole_length, task.pole_mass, task.force) == (1.6, 2.0, 0.7, 3.0)
    with pytest.raises(SettingError, match="force must be at most 5"):
        Grandchild(force=6)


def test_an_array_or_a_property_may_override_a_field():
    class Base(Component):
        table: np.ndarray
        length: float = 1.0
        mass: float = 1.0

    class Derived(Base):
        table = np.arange(3)

        @property
        def mass(self):
            return 3 * self.length

    class Grandchild(Derived):
        length = 2.0

    assert (Grandchild().table.tolist(), Grandchild().mass) == ([0, 1, 2], 6.0)
    assert set(Grandchild().fields()) == {"table", "length"}
