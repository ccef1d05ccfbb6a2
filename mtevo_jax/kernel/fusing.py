"""`fuse`, and the JAX primitive that gathers the `vmap`s around a function into one launch."""

import functools
import logging
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from itertools import compress
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from mtevo_jax.kernel import cpu, cuda
from mtevo_jax.kernel.episode import Episode, is_nested
from mtevo_jax.kernel.graph import Unsupported
from mtevo_jax.kernel.layout import Axis, Launch
from mtevo_jax.kernel.memory import is_out_of_memory
from mtevo_jax.kernel.routines import called_by

P = ParamSpec("P")
R = TypeVar("R")
Axes = Sequence[Axis]

logger = logging.getLogger("mtevo_jax.kernel")
_is_checking = ContextVar("is_checking", default=False)

_checked: WeakSet[Episode] = WeakSet()
SHARDING = "shard_map or explicit sharding"
SIDE_EFFECT = "a side effect, such as a callback or a print"
kernel_p = Primitive("fused_episode")
kernel_p.multiple_results = True


def fuse(
    episode: Callable[P, R], *, lanes: int | None = None, cost: Callable[..., Any] | None = None
) -> Callable[P, R]:
    """Make one robot's function run as one kernel, under any number of `vmap`s.

    On a GPU each robot is a thread, and on a CPU a vector lane. What cannot be compiled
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

    return _fused(episode, cost, lanes=lanes, is_whole=False)


def fuse_whole(function: Callable[P, R]) -> Callable[P, R]:
    """`jax.jit` for a function of a whole population, which rounds alike on every device.

    It runs as one kernel, since XLA's many small loops or launches cost more than their work. Its
    arguments of type `int` or `tuple[int, ...]` are static. It is for this package's own functions,
    which close over nothing, and whose results do not depend on the order of any sum.
    """
    annotations = function.__annotations__.items()
    static = [name for name, kind in annotations if kind in (int, tuple[int, ...])]
    compiled = jax.jit(as_one_kernel(function, is_ours=True), static_argnames=static)
    # A plain function again, which can be a method and is pickled by its name.
    return functools.wraps(function)(lambda *arguments, **named: compiled(*arguments, **named))


def as_one_kernel(function: Callable[P, R], is_ours: bool = False) -> Callable[P, R]:
    """A CPU runs it as a lone robot. A GPU gives it a team of threads, or leaves it to XLA."""
    return _fused(function, None, is_ours, lanes=1, is_whole=True)


def _fused(
    episode: Callable[P, R], cost: Callable[..., Any] | None, is_ours: bool = False, **options: Any
) -> Callable[P, R]:
    @functools.wraps(episode, updated=())
    def fused(*arguments: P.args, **named: P.kwargs) -> R:
        traced, operands, rebuild = Episode.trace(episode, (arguments, named), is_ours)
        if traced.jaxpr.effects or _is_sharded(operands):
            _warn(traced, SIDE_EFFECT if traced.jaxpr.effects else SHARDING)
            return rebuild(traced(*operands))
        if _is_under_checkify():
            # It cannot see into a kernel, so it gets the plain function too, as unused code.
            _checked.add(traced)
            traced(*operands)
        if cost:  # one more operand, which the episode does not take
            operands.append(jax.lax.stop_gradient(jnp.max(cost(*arguments, **named))))
        wanted = (True,) * len(traced.jaxpr.outvars)
        return rebuild(kernel_p.bind(*operands, episode=traced, axes=(), wanted=wanted, **options))

    return fused


def _warn(episode: Episode, cause: object) -> None:
    logger.warning("%s runs as plain vmap, not as a kernel, because of %s.", episode.name, cause)


def _is_sharded(operands: Sequence[Any]) -> bool:
    """Whether their types say how they are sharded, which a kernel's results would not."""
    meshes = [jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in operands)]
    return any(mesh.manual_axes or mesh.explicit_axes for mesh in meshes)


def _is_under_checkify() -> bool:
    """JAX has no public way to give a primitive a rule for it, so we look for its call."""
    file = checkify.checkify.__code__.co_filename
    return any(frame.f_code.co_filename == file for frame, _ in traceback.walk_stack(None))


def _plain(*operands: Any, episode: Episode, axes: Axes, **rest: Any) -> list[jax.Array]:
    function: Any = episode
    for size, has in reversed(axes):
        function = jax.vmap(function, tuple(0 if each else None for each in has), axis_size=size)
    return list(compress(function(*operands), rest["wanted"]))


def _result_types(*_: Any, episode: Episode, axes: Axes, **rest: Any) -> list[Any]:
    if episode not in _checked and _is_under_checkify():
        logger.warning("checkify skips %s, traced earlier. Call jax.clear_caches().", episode)
    sizes = tuple(axis.size for axis in axes)
    types = [result.aval for result in compress(episode.jaxpr.outvars, rest["wanted"])]
    return [jax.core.ShapedArray(sizes + t.shape, t.dtype, weak_type=t.weak_type) for t in types]


def _batch(operands: Any, places: Any, *, episode: Episode, axes: Axes, **rest: Any) -> Any:
    pairs = list(zip(operands, places, strict=True))
    size = next(operand.shape[place] for operand, place in pairs if place is not None)
    moved = [x if place is None else jnp.moveaxis(x, place, 0) for x, place in pairs]
    axis = Axis(size, tuple(place is not None for place in places))
    if is_sharded := _is_sharded(moved):
        _warn(episode, SHARDING)
    run = _plain if is_sharded else kernel_p.bind
    results = run(*moved, episode=episode, axes=(axis, *axes), **rest)
    # As under plain `vmap`, a result that no mapped operand reaches does not get the axis.
    mapped = [has or size == 0 for has in compress(episode.depends_on(axis.has), rest["wanted"])]
    results = [x if has else x[0] for x, has in zip(results, mapped, strict=True)]
    return results, [0 if has else None for has in mapped]


def _drop_unused(used: list[bool], *rest: Any) -> tuple[list[bool], Any]:
    """JAX's rule for dead code. The kernel then neither computes nor stores those results."""
    equation = rest[-1]  # later versions of JAX pass one more argument before it
    if not any(used):
        return [False] * len(equation.invars), None
    flags, results = iter(used), list(compress(equation.outvars, used))
    wanted = tuple(is_wanted and next(flags) for is_wanted in equation.params["wanted"])
    kept = equation.replace(outvars=results, params=dict(equation.params, wanted=wanted))
    return [True] * len(equation.invars), kept


def _run(*operands: Any, **parameters: Any) -> list[jax.Array]:
    if jax.config.values["jax_disable_jit"]:
        return _plain(*operands, **parameters)
    return jax.jit(functools.partial(kernel_p.bind, **parameters))(*operands)


def _differentiate(operands: Any, tangents: Any, **parameters: Any) -> Any:
    moving = [n for n, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def of_moving(*some: jax.Array) -> list[jax.Array]:
        given = dict(zip(moving, some, strict=True))
        return _plain(*(given.get(n, x) for n, x in enumerate(operands)), **parameters)

    return jax.jvp(of_moving, [operands[n] for n in moving], [tangents[n] for n in moving])


def _launch(device: Any, *operands: Any, **parameters: Any) -> list[jax.Array]:
    """Lower the primitive to a kernel, or fall back to plain `vmap` with a warning.

    `device` is the module that launches kernels on the platform, or None if there is none.
    """
    episode, axes, wanted = (parameters[name] for name in ("episode", "axes", "wanted"))
    lanes, is_whole = parameters["lanes"], parameters["is_whole"]
    # On a GPU, XLA is the usual way to run what is too large for a team, and gives the same bits.
    is_a_team = is_whole and device is not cpu
    is_due = not is_nested.get() and any(wanted) and all(axis.size for axis in axes)
    # No GPU has shown that a thread for each robot beats XLA on steps as large as routines.
    is_due &= device is cpu or not called_by(episode)
    if is_due and (not is_a_team or all(map(cuda.suits_a_team, episode.jaxpr.eqns))):
        try:
            if device is None:
                raise Unsupported("a platform other than a CPU or an NVIDIA GPU")
            if not _is_checking.get() and (fault := launch_fault(device.PLATFORM, is_a_team)):
                raise Unsupported(f"this device, where {fault}")
            block = episode.graph(wanted)
            used = [n for n, tensor in enumerate(block.arguments) if tensor in block.users]
            block.arguments = [block.arguments[n] for n in used]
            taken = [Axis(size, tuple(has[n] for n in used)) for size, has in axes]
            lone, given = [Axis(1, (False,) * len(used))], [operands[n] for n in used]
            costs = None
            if len(operands) > len(episode.operand_types):
                costs = operands[-1].reshape([size if has[-1] else 1 for size, has in axes] or [1])
            source, taken = f"{episode.source} {wanted}", taken or lone
            call = Launch(block, source, taken, given, lanes, costs, is_whole, called_by(episode))
            results = device.launch(call)
            return results if axes else [result[0] for result in results]
        except Unsupported as cause:
            if not is_a_team:
                _warn(episode, cause)
        except Exception as error:  # the plain function may well work, and says so if it does not
            if is_out_of_memory(error):
                raise
            _warn(episode, f"a failure to translate it ({_first_line(error)})")
    return _plain(*operands, **parameters)


@functools.cache
def launch_fault(platform: str, is_whole: bool, /) -> str | None:
    """Why kernels cannot run on this machine's device of that platform, if it has one."""
    try:
        device = jax.local_devices(backend=platform)[0]
    except RuntimeError:
        return None
    # JAX may be in the middle of lowering on this thread, so the check gets one of its own.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(check_launch, device, is_whole).result()


def check_launch(device: Any, is_whole: bool = False) -> str | None:
    """Run a small kernel on the device, and compare it with NumPy. Gives what went wrong."""

    def episode(table: jax.Array, start: jax.Array, again: jax.Array) -> list[jax.Array]:
        """A test that needs scratch memory, and is given one buffer twice."""
        path = jax.lax.scan(lambda at, _: (table[at], at), start, length=300)[1]
        place = path[again]
        if is_whole:  # what a team does with barriers and atomic updates
            place += (jnp.cumsum(jnp.sort(path)) + jnp.zeros_like(path).at[path].add(1))[again]
        return [place, *floats(again.astype(np.float32), jax.lax.sqrt)]

    def floats(x: Any, sqrt: Any) -> list[Any]:
        return [x / (x + 7), sqrt(x), x * 0.1 + 0.3, x * 2e-20 * 1e-20]

    starts = np.arange(45, dtype=np.int32)
    tables = (np.arange(50, dtype=np.int32) + np.array([[1], [2], [3]], np.int32)) % 50
    *rounded, subnormal = floats(starts.astype(np.float32), np.sqrt)
    paths = (starts[:, None] + tables[:, :1, None] * np.arange(300, dtype=np.int32)) % 50
    places = paths[:, starts, starts]
    if is_whole:
        places += np.sort(paths).cumsum(-1)[:, starts, starts] + (paths == starts[:, None]).sum(-1)
    expected = [places, *rounded, 0 * subnormal]
    fused = (as_one_kernel if is_whole else fuse)(episode)
    mapped = jax.vmap(jax.vmap(fused, (None, 0, 0)), (0, None, None))
    token = _is_checking.set(True)
    try:
        found = jax.jit(lambda a, b: mapped(a, b, b))(*jax.device_put((tables, starts), device))
        # As bits, since a comparison of floats may itself take subnormal numbers for 0.
        pairs = zip(jax.device_get(found), expected, strict=True)
        is_right = all((a.view(np.int32) == b.view(np.int32)).all() for a, b in pairs)
        return None if is_right else "a test gave wrong results"
    except Exception as error:  # a launch may fail in any way
        if is_out_of_memory(error):  # which says nothing of kernels, and may pass
            raise
        return f"a test failed ({_first_line(error)})"
    finally:
        _is_checking.reset(token)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


kernel_p.def_impl(_run)
kernel_p.def_abstract_eval(_result_types)
batching.primitive_batchers[kernel_p] = _batch
ad.primitive_jvps[kernel_p] = _differentiate
partial_eval.dce_rules[kernel_p] = _drop_unused
for name, launcher in {None: None, cpu.PLATFORM: cpu, cuda.PLATFORM: cuda}.items():
    mlir.register_lowering(kernel_p, mlir.lower_fun(functools.partial(_launch, launcher)), name)
