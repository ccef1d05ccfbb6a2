"""`fuse`, and the JAX primitive that gathers the `vmap`s round a function into one launch."""

import functools
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mtevo_jax.kernel import cpu, cuda
from mtevo_jax.kernel.episode import Episode
from mtevo_jax.kernel.graph import Unsupported
from mtevo_jax.kernel.layout import Axis

P = ParamSpec("P")
R = TypeVar("R")

logger = logging.getLogger("mtevo_jax.kernel")
_is_checking = ContextVar("is_checking", default=False)

kernel_p = Primitive("fused_episode")
kernel_p.multiple_results = True


def fuse(
    episode: Callable[P, R], *, lanes: int | None = None, cost: Callable[..., Any] | None = None
) -> Callable[P, R]:
    """Make one robot's function run as one kernel, under any number of `vmap`s.

    On a graphics card each robot is a thread, and on a CPU a vector lane. What cannot be compiled
    runs as plain `vmap`, and a warning in the log `mtevo_jax.kernel` names the operation.
    docs/kernels.md says what compiles, and what is fast.

    Args:
        episode: A function in plain JAX. Its arguments and results are any pytrees, and it may
            close over arrays, traced ones too.
        lanes: The number of robots that a CPU runs side by side, a power of two up to 64. By
            default it follows the function, the batch and the processor. 1 suits a function that
            mostly goes over large arrays.
        cost: A function of the same arguments that says roughly how long the robot will take. A
            vector takes as long as its slowest lane, so a CPU puts robots of like cost together.

    Returns:
        A function with the same meaning. Its floats are the same on every device and in any batch.

    Raises:
        ValueError: `lanes` is not a power of two from 1 to 64.

    Examples:
        >>> import jax
        >>> import mtevo_jax as mt
        >>> def episode(speed):
        ...     return jax.lax.fori_loop(0, 10, lambda _, place: place + speed, 0.0)
        >>> jax.jit(jax.vmap(mt.fuse(episode)))(jax.numpy.array([0.5, 2.0])).tolist()
        [5.0, 20.0]
    """
    if lanes is not None and lanes not in (1, 2, 4, 8, 16, 32, 64):
        raise ValueError(f"lanes should be a power of two from 1 to 64, not {lanes!r}")

    return _fused(episode, cost, lanes=lanes, on_card=True)


def fuse_on_cpu(function: Callable[P, R]) -> Callable[P, R]:
    """`jax.jit` for a function of a whole population, which rounds alike on every device.

    A CPU runs it as one kernel, since XLA's many small loops cost more than their work. A card
    leaves it to XLA, which spreads each operation over threads. Its arguments of type `int` or
    `tuple[int, ...]` are static. It is for this package's own functions, which close over nothing.
    """
    static = [
        name for name, kind in function.__annotations__.items() if kind in (int, tuple[int, ...])
    ]
    compiled = jax.jit(_fused(function, None, lanes=1, on_card=False), static_argnames=static)
    # A plain function again, which can be a method and is pickled by its name.
    return functools.wraps(function)(lambda *arguments, **named: compiled(*arguments, **named))


def _fused(
    episode: Callable[P, R], cost: Callable[..., Any] | None, **options: Any
) -> Callable[P, R]:
    @functools.wraps(episode, updated=())
    def fused(*arguments: P.args, **named: P.kwargs) -> R:
        traced, operands, rebuild = Episode.trace(
            episode, (arguments, named), not options["on_card"]
        )
        if traced.jaxpr.effects:
            _warn(traced, "a side effect, such as a callback or a print")
            return rebuild(traced(*operands))
        if cost:  # one more operand, which the episode does not take
            operands.append(jax.lax.stop_gradient(jnp.max(cost(*arguments, **named))))
        return rebuild(kernel_p.bind(*operands, episode=traced, axes=(), **options))

    return fused


def _warn(episode: Episode, cause: object) -> None:
    logger.warning("%s runs as plain vmap, not as a kernel, because of %s.", episode.name, cause)


def _plain(*operands: Any, episode: Episode, axes: Sequence[Axis], **_: Any) -> list[jax.Array]:
    function: Any = episode
    for size, has in reversed(axes):
        function = jax.vmap(function, tuple(0 if one else None for one in has), axis_size=size)
    return function(*operands)


def _result_types(*_: Any, episode: Episode, axes: Sequence[Axis], **__: Any) -> list[Any]:
    sizes = [axis.size for axis in axes]
    return [
        jax.core.ShapedArray((*sizes, *one.shape), one.dtype, weak_type=one.weak_type)
        for one in episode.result_types
    ]


def _batch(
    operands: Any, places: Any, *, episode: Episode, axes: Sequence[Axis], **rest: Any
) -> Any:
    pairs = list(zip(operands, places, strict=True))
    size = next(operand.shape[place] for operand, place in pairs if place is not None)
    moved = [one if place is None else jnp.moveaxis(one, place, 0) for one, place in pairs]
    axis = Axis(size, tuple(place is not None for place in places))
    results = kernel_p.bind(*moved, episode=episode, axes=(axis, *axes), **rest)
    # As under plain `vmap`, a result that no mapped operand reaches does not get the axis.
    mapped = [depends or size == 0 for depends in episode.depends_on(axis.has)]
    return [one if has else one[0] for one, has in zip(results, mapped, strict=True)], [
        0 if has else None for has in mapped
    ]


def _run(*operands: Any, **parameters: Any) -> list[jax.Array]:
    if jax.config.values["jax_disable_jit"]:
        return _plain(*operands, **parameters)
    return jax.jit(functools.partial(kernel_p.bind, **parameters))(*operands)


def _differentiate(operands: Any, tangents: Any, **parameters: Any) -> Any:
    moving = [n for n, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def of_moving(*some: jax.Array) -> list[jax.Array]:
        given = dict(zip(moving, some, strict=True))
        return _plain(*(given.get(n, one) for n, one in enumerate(operands)), **parameters)

    return jax.jvp(of_moving, [operands[n] for n in moving], [tangents[n] for n in moving])


def _launch(
    device: Any,
    *operands: Any,
    episode: Episode,
    axes: Sequence[Axis],
    lanes: int | None,
    on_card: bool,
) -> list[jax.Array]:
    if (on_card or device is cpu) and episode.result_types and all(axis.size for axis in axes):
        try:
            if device is cuda and not _is_checking.get() and (fault := card_fault()):
                raise Unsupported(f"this card, where {fault}")
            block, used = episode.graph
            taken = [Axis(size, tuple(has[n] for n in used)) for size, has in axes]
            lone, given = [Axis(1, (False,) * len(used))], [operands[n] for n in used]
            costs = None
            if len(operands) > len(episode.operand_types):
                costs = operands[-1].reshape([size if has[-1] else 1 for size, has in axes] or [1])
            results = device.launch(block, episode.source, taken or lone, given, lanes, costs)
            return results if axes else [result[0] for result in results]
        except Unsupported as cause:
            _warn(episode, cause)
    return _plain(*operands, episode=episode, axes=axes)


@functools.cache
def card_fault() -> str | None:
    """Why kernels cannot run on this machine's card, if they cannot. With no card, None."""
    try:
        card = jax.local_devices(backend="cuda")[0]
    except RuntimeError:
        return None
    # JAX is in the middle of lowering on this thread, so the check gets one of its own.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(check_launch, card).result()


def check_launch(device: Any) -> str | None:
    """Run a small kernel on the device beside plain `vmap`. Gives what went wrong, if anything."""

    def episode(table: jax.Array, start: jax.Array, again: jax.Array) -> tuple[jax.Array, ...]:
        """It needs scratch memory, and is given one buffer twice."""
        path = jax.lax.scan(lambda at, _: (table[at], at), start, length=300)[1]
        return path[::-50] > again, path.sum(dtype=jnp.int32).astype(jnp.float32)

    def over_robots(function: Any) -> Any:
        mapped = jax.vmap(jax.vmap(function, (None, 0, 0)), (0, None, None))
        return jax.jit(lambda tables, starts: mapped(tables, starts, starts))(tables, starts)

    tables = np.arange(3 * 50, dtype=np.int32).reshape(3, 50) ** 2 % 47
    tables, starts = jax.device_put((tables, np.arange(45, dtype=np.int32)), device)
    token = _is_checking.set(True)
    try:
        pairs = zip(over_robots(fuse(episode)), over_robots(episode), strict=True)
        return None if all(np.array_equal(*pair) for pair in pairs) else "a test gave wrong results"
    except Exception as error:  # an undocumented call may fail in any way
        return f"a test failed: {str(error).strip().splitlines()[0]}"
    finally:
        _is_checking.reset(token)


kernel_p.def_impl(_run)
kernel_p.def_abstract_eval(_result_types)
batching.primitive_batchers[kernel_p] = _batch
ad.primitive_jvps[kernel_p] = _differentiate
mlir.register_lowering(kernel_p, mlir.lower_fun(_plain))
mlir.register_lowering(kernel_p, mlir.lower_fun(functools.partial(_launch, cpu)), platform="cpu")
mlir.register_lowering(kernel_p, mlir.lower_fun(functools.partial(_launch, cuda)), platform="cuda")
