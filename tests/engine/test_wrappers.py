"""An evolver's defaults, and the wrappers that forward them."""

import jax.numpy as jnp
import pytest

import mtevo_jax as mt
from mtevo_jax.engine.stage import count_evaluations
from mtevo_jax.engine.wrappers import Wrapper, as_evolver
from tests.support.checks import assert_same
from tests.support.toys import Near, Scripted

SCRIPT = jnp.arange(12.0).reshape(4, 3)
NOISY = Near(0.0, noise=1.0, deterministic=False)


@mt.pytree
class Inheriting(Scripted, mt.Evolver):
    pass


@mt.pytree
class Generational(Inheriting):
    def has_survivors(self, state):
        return False


def test_a_subclass_evolves_as_a_class_with_the_same_methods_does():
    stages = [mt.Stage(Near(4.0), 3)]
    mt.check_evolver(Inheriting(SCRIPT), Near(4.0))
    assert_same(*(mt.evolve(mt.key(0), kind(SCRIPT), stages) for kind in (Inheriting, Scripted)))


@pytest.mark.parametrize(("kind", "count"), [(Inheriting, 6), (Generational, 3), (Scripted, 3)])
def test_survivors_are_scored_again_unless_there_are_known_to_be_none(kind, count):
    assert count_evaluations(as_evolver(kind(SCRIPT)), NOISY)[1] == count


def test_a_subclass_is_told_which_methods_it_lacks():
    @mt.pytree
    class Empty(mt.Evolver):
        def init(self, key):
            return 0

    with pytest.raises(mt.InputError, match="Empty lacks population, rescore, ask, tell"):
        mt.check_evolver(Empty(), Near(0.0))


def test_the_wrapper_forwards_every_member():
    assert {name for name in vars(mt.Evolver) if name[0] != "_"} <= vars(Wrapper).keys()
