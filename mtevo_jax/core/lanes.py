"""Let a function that is already batched take in the batches of `vmap` too."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose every argument and result has a first axis of independent lanes.

    `vmap` would add an axis outside it, and mask each loop lane by lane. Instead the new axis is
    folded into the lanes, so the function can lay them all out for vector units, and run a loop
    once for all.
    """
    folded = jax.custom_batching.custom_vmap(function)

    @folded.def_vmap
    def fold(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def merge(is_batched: bool, leaf: jax.Array) -> jax.Array:
            leaf = leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return leaf.reshape(size * leaf.shape[1], *leaf.shape[2:])

        merged = folded(*jax.tree.map(merge, tuple(batched), arguments))
        results = jax.tree.map(lambda leaf: leaf.reshape(size, -1, *leaf.shape[1:]), merged)
        return results, jax.tree.map(lambda _: True, results)

    return folded


def in_tiles(
    function: Callable[..., Any], multiple: int, largest: int, sizes: jax.Array, *arguments: Any
) -> Any:
    """Call it on tiles of at most `largest` lanes, each filled up to a `multiple` of them.

    A tile costs what its largest lane does, so lanes of like `sizes` share one.
    """
    lanes = len(sizes)
    tiles = -(-lanes // largest)
    tile = multiple * -(-lanes // (tiles * multiple))
    order = jnp.argsort(sizes) if tiles > 1 else jnp.arange(lanes)
    # Spare lanes repeat the smallest, so that they hold nothing out of the ordinary.
    spare = tiles * tile - lanes
    index = jnp.pad(order, (spare, 0), "edge").reshape(tiles, tile)
    results = jax.lax.map(lambda some: function(*jax.tree.map(lambda x: x[some], arguments)), index)
    places = spare + (jnp.argsort(order) if tiles > 1 else order)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[places], results)


def one_by_one(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap` on a CPU, a loop over the batch. `function` must not close over traced values.

    Each member's data then stays in cache, and its open-ended loops end when it is done, not when
    the slowest is.
    """
    call = jax.jit(function)
    looped = jax.custom_batching.sequential_vmap(call)
    return lambda *arguments: jax.lax.platform_dependent(*arguments, cpu=looped, default=call)
