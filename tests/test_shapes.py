"""The shapes in the package's annotations are checked during the tests, in every folder."""

import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError

from mtevo_jax.core.arithmetic import ordered_sum
from mtevo_jax.evolvers.map_elites.algorithm import Archive
from mtevo_jax.evolvers.neat.species import share_out
from mtevo_jax.inputs.maps import refuse_markers
from mtevo_jax.worlds.common.geometry import wrapped
from mtevo_jax.worlds.grid.robot import height_senses


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (ordered_sum, [jnp.float32(1)]),
        (share_out, [jnp.int32(1), jnp.zeros(2), jnp.zeros(3, bool)]),
        (Archive, [None, jnp.zeros(2, jnp.int32), jnp.zeros(3)]),
        (wrapped, [jnp.int32(1)]),
        (height_senses, [np.zeros(3)]),
        (refuse_markers, [np.zeros(3), "a map"]),
    ],
)
def test_a_wrong_shape_or_dtype_is_caught(function, arguments):
    with pytest.raises(TypeCheckError):
        function(*arguments)
