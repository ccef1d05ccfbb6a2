"""`fuse(f)` means what `f` means, however it is called."""

import re
import shutil
import subprocess
import sys
import zipfile
from functools import partial, reduce
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from mtevo_jax.kernel import caches, compiler, cpu, scalars
from mtevo_jax.kernel.fusing import as_one_kernel
from tests.support.checks import assert_same
from tests.support.kernels import assert_like_vmap, kernel_calls, run_fused, simulated_gpu

pytestmark = pytest.mark.newest

RNG = np.random.default_rng(0)
TABLE = RNG.integers(0, 500, 500, np.int32)


def wander(start, stride, table=TABLE):
    def step(place, time):
        return jnp.asarray(table)[(place + stride * time) % 500], place

    end, path = lax.scan(step, start, jnp.arange(40))
    return {"end": end, "path": path}


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 37, 2), (17, 2, 5), (2, 0, 3)])
def test_nested_vmaps_with_shared_and_mapped_arguments_make_one_kernel(sizes):
    def everyone(function):
        inner = jax.vmap(function, (0, None, None), 0)
        return jax.jit(jax.vmap(jax.vmap(inner, (None, 0, None), 1), (1, None, 0), -1))

    starts = RNG.integers(0, 500, sizes[::-2], np.int32)
    arguments = starts, np.arange(sizes[1], dtype=np.int32), np.tile(TABLE, (sizes[0], 1)) // 2
    expected = everyone(wander)(*arguments)
    assert kernel_calls(everyone(mt.fuse(wander)).lower(*arguments)) == all(sizes)
    assert_same(everyone(mt.fuse(wander))(*arguments), expected)
    if all(sizes):
        with simulated_gpu():
            assert_same(everyone(mt.fuse(wander))(*arguments), expected)


def test_it_runs_plainly_and_inside_a_scan_that_it_closes_over():
    def generations(wrap, starts):
        def generation(starts, stride):
            return jax.vmap(wrap(lambda start: wander(start, stride=stride)["end"]))(starts), None

        return lax.scan(generation, starts, jnp.arange(3))[0]

    starts = jnp.arange(21)
    assert_same(generations(mt.fuse, starts), generations(lambda f: f, starts))
    assert_same(mt.fuse(wander)(np.int32(3), stride=2), wander(np.int32(3), 2))
    with jax.disable_jit():
        assert_same(mt.fuse(jnp.square)(starts), starts**2)


def test_what_is_no_array_passes_as_it_is_and_keys_stay_keys():
    def episode(key, settings, *, steps):
        noise = jax.random.bits(key, (steps,)) if settings["kind"] == "noisy" else None
        return jax.random.fold_in(key, steps), noise, None, 3 * settings["rate"], settings["gain"]

    def call(function):
        settings = {"kind": "noisy", "rate": 2, "gain": np.float64(0.5)}
        mapped = jax.vmap(partial(function, steps=4), (0, None), (0, 0, 0, 0, None))
        key, *rest = mapped(jax.random.split(mt.key(0), 9), settings)
        return jax.random.key_data(key), rest

    assert_same(call(mt.fuse(episode)), call(episode))


def test_a_weak_type_stays_weak():
    def halved(x):
        return x * 2 * jnp.ones(2, jnp.int8), x + 1

    found, weak = jax.jit(mt.fuse(halved))(3)
    assert (found.dtype, found.tolist(), weak.weak_type) == (jnp.int8, [6, 6], True)


def test_a_value_that_it_closes_over_is_read_at_each_call():
    state = {"gain": np.float32(2)}
    fused = mt.fuse(lambda x: x * state["gain"])
    assert fused(jnp.float32(3)) == 6
    state["gain"] = np.float32(5)
    assert fused(jnp.float32(3)) == 15


def test_empty_arrays_and_subnormal_floats_are_as_under_vmap():
    def episode(empty, x):
        turns = lax.scan(lambda total, one: (total + one, total), x, empty)
        return empty * 2, empty.sum(), turns, jnp.concatenate([empty, x[None]]), x * 1e-10 > 0

    assert_like_vmap(episode, floats(9, 0), np.float32(10.0 ** -np.arange(24, 33)))


def test_one_kernel_holds_those_inside_it():
    inner = mt.fuse(lambda start: wander(start, 1)["end"])
    assert_like_vmap(lambda starts: jax.vmap(inner)(starts).sum(), TABLE[:60].reshape(20, 3))


def test_lanes_that_have_left_a_loop_or_skip_a_branch_do_nothing():
    def collatz(n):
        def count(n):
            def step(s):
                return jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1

            return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]

        return lax.cond(n > 0, count, lambda n: -1, n)  # from 0 it would never end

    found = run_fused(collatz, (jnp.array([0, 1, 6, 27, -5, 7, 0, 2, 3]),))
    assert found.tolist() == [-1, 0, 8, 111, -1, 16, -1, 1, 7]


def test_a_cost_orders_the_lanes_and_changes_no_result():
    def episode(steps, start):
        return lax.fori_loop(0, steps, lambda time, place: jnp.asarray(TABLE)[place] // 2, start)

    steps = RNG.integers(0, 30, (3, 101), np.int32)
    fused = mt.fuse(episode, cost=lambda steps, start: steps)
    found, expected = (
        jax.jit(jax.vmap(jax.vmap(function), (0, None))) for function in (fused, episode)
    )
    assert "stablehlo.sort" in found.lower(steps, TABLE[:101]).as_text()
    assert_same(found(steps, TABLE[:101]), expected(steps, TABLE[:101]))


def test_networks_of_any_size_agree_and_the_code_does_not_grow_with_them(lines):
    def episode(weights, table, state):
        def step(state, _):
            return jnp.tanh(weights @ state + table[jnp.argmax(state), 3]), state.sum()

        return lax.scan(step, state, length=3)

    for size in (201, 701):
        arguments = floats(9, size, size) / size**0.5, floats(size, size), floats(9, size)
        assert_like_vmap(episode, *arguments, axes=(0, None, 0), tolerance=2e-4)
    assert lines[0] == lines[1]


@pytest.fixture
def lines(monkeypatch):
    """The length of the LLVM IR of each kernel that is built."""
    lengths, optimised = [], compiler.optimised
    monkeypatch.setattr(cpu, "cached_kernel", lambda name, build: build())
    monkeypatch.setattr(
        compiler,
        "optimised",
        lambda text, *rest: lengths.append(text.count("\n")) or optimised(text, *rest),
    )
    return lengths


def long_step(count, function=lambda n, x: x * 0.5 + jnp.sin(x[::-1] + n)):
    return lambda x: reduce(lambda x, n: function(n, x), range(count), x)


def test_a_long_step_is_not_unrolled_and_keeps_its_bits(lines):
    x = floats(5, 32)
    found = run_fused(long_step(100), (x,))
    short = jax.jit(jax.vmap(mt.fuse(lambda n, x: x * 0.5 + jnp.sin(x[::-1] + n)), (None, 0)))
    assert_same(found, reduce(lambda x, n: short(np.float32(n), x), range(100), x))
    assert lines[0] < 4 * lines[1]


def test_a_function_that_is_called_often_is_compiled_once(lines):
    mixed, x = long_step(20, lambda n, x: (x * 3 + n) ^ x[::-1] >> 2), TABLE[:60].reshape(20, 3)
    jitted = jax.jit(mixed)
    for count in (20, 40):
        found = run_fused(long_step(count, lambda n, x: jitted(x)), (x,))
        np.testing.assert_array_equal(found, long_step(count, lambda n, x: mixed(x))(x.T).T)
    assert lines[1] < 1.1 * lines[0]


def kernel_text(function, monkeypatch):
    """The LLVM IR of a function of one number. Its results must be those under `vmap`."""
    monkeypatch.setattr(cpu, "cached_kernel", lambda name, build: build())
    with mock.patch.object(compiler, "optimised", wraps=compiler.optimised) as optimised:
        found = run_fused(function, (x := floats(40),))
    np.testing.assert_allclose(found, jax.vmap(function)(x), atol=1e-5)
    return optimised.call_args.args[0]


def test_a_long_start_leaves_the_steps_their_own_copies_of_elementary_functions(monkeypatch):
    def trial(x):
        start = long_step(40, lambda n, x: jnp.sin(x / 2 + n))(x)
        return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x), start)

    text = kernel_text(trial, monkeypatch)
    assert "@sine_" in text and "@tanh_" not in text


def test_a_sine_that_a_step_takes_twice_is_worked_out_once(monkeypatch):
    def step(_, x):
        return jnp.sin(x) + jnp.sin(x * 0.5) * jnp.sin(x)

    text = kernel_text(lambda x: lax.fori_loop(0, 3, step, x), monkeypatch)
    assert text.count("call void @many_turns") == 2


def scratch_bytes(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_results_that_are_dropped_are_not_stored():
    def episode(start):
        def step(now):
            place, log = now
            return place + 1, log.at[place].set(place)

        end, log = lax.while_loop(lambda now: now[0] < 500, step, (start, jnp.zeros(9999, int)))
        return log, end, lax.scan(lambda x, _: (x + 1, jnp.full(99, x)), start, length=99)[1]

    def ends(starts):
        return jax.vmap(mt.fuse(episode))(starts)[1]

    assert jax.jit(ends)(TABLE).tolist() == [500] * 500
    assert scratch_bytes(ends, TABLE) < 10 * TABLE.nbytes


def test_a_branch_updates_a_carried_array_in_place():
    def episode(every):
        def step(time, log):
            def write():
                return lax.cond(time > 5, lambda: log.at[time].set(time), lambda: log.at[0].add(1))

            return lax.cond(time % every == 0, write, lambda: log)

        return lax.fori_loop(0, 50, step, jnp.zeros(9999, jnp.int32)).sum()

    everies = np.arange(1, 9, dtype=np.int32)
    assert_like_vmap(episode, everies, lanes=8)
    assert scratch_bytes(jax.vmap(mt.fuse(episode, lanes=8)), everies) < 1.1 * 9999 * 8 * 4


def test_a_layer_that_a_branch_reads_is_computed_once(monkeypatch):
    def episode(first, second, x):
        hidden = jnp.tanh(first @ x)
        return lax.cond(x[0] > 0, lambda: second @ hidden, lambda: x)

    loops, tanh = [], scalars.ELEMENTWISE["tanh"]
    monkeypatch.setattr(cpu, "cached_kernel", lambda name, build: build())
    monkeypatch.setitem(scalars.ELEMENTWISE, "tanh", lambda a: loops.append(a) or tanh(a))
    assert_like_vmap(episode, floats(9, 41, 41), floats(9, 41, 41), floats(9, 41), tolerance=1e-4)
    assert len(loops) == 1  # and not once in each strand of the second product


@pytest.mark.parametrize(
    ("formula", "left", "right"),
    [
        ("ij,jk", (9, 39), (39, 21)),
        ("ij,jk", (30, 39), (39, 6)),
        ("ij,kj", (10, 35), (17, 35)),
        ("ji,jk", (50, 23), (50, 5)),
        ("bilj,bljk->bik", (2, 9, 3, 34), (2, 3, 34, 5)),
        ("ij,ik", (7, 30), (7, 30)),
    ],
)
def test_a_product_in_blocks_has_the_bits_of_one_taken_by_elements(formula, left, right):
    def product(a, b):
        return jnp.einsum(formula, a, b)

    arguments = floats(3, *left), floats(3, *right)
    found = assert_like_vmap(product, *arguments, tolerance=1e-4, lanes=1)
    assert_same(run_fused(product, arguments, lanes=4), found)
    with simulated_gpu():  # where a team takes each element by itself
        assert_same(jax.jit(jax.vmap(as_one_kernel(product)))(*arguments), found)


def test_floats_have_the_same_bits_in_any_batch_and_on_a_gpu():
    def chaotic(weights, x):
        def step(x, _):
            turned = (
                jnp.sin(30 * x) + jnp.arctan2(x, x[::-1]) * jnp.exp(-x * x) + jnp.log(x * x + 1)
            )
            return jnp.tanh(weights @ turned) / (1.5 + x % 0.3) * 3, None

        return lax.scan(step, x, length=200)[0]

    arguments = floats(40, 5, 5), floats(40, 5)
    found = run_fused(chaotic, arguments)
    assert len(np.unique(found)) > 150
    for lanes in (1, 4, 64):
        assert_same(run_fused(chaotic, mt.take(arguments, slice(7)), lanes=lanes), found[:7])
    with simulated_gpu():
        assert_same(run_fused(chaotic, arguments), found)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: lax.top_k(jnp.tile(x, 20), 65)[0], "top_k of 65 rows"),
        (lambda x: jnp.linalg.cholesky(jnp.eye(65) * (1 + x[0] ** 2)), "cholesky of 65 rows"),
        (lambda x: jnp.linalg.qr(jnp.diag(x))[0], "qr"),
        (lambda x: jnp.abs(jnp.fft.fft(x)), "complex"),
        (lambda x: x.astype(jnp.bfloat16) + 1, "bf16"),
        (lambda x: jnp.linalg.eigvals(jnp.diag(x)).real, "eig"),
        (lambda x: (jax.debug.callback(lambda: None), x + 1)[1], "side effect"),
    ],
)
def test_what_cannot_be_compiled_runs_as_vmap_and_is_named(function, cause, caplog):
    x = floats(5, 4)
    assert_same(jax.jit(jax.vmap(mt.fuse(function)))(x), jax.jit(jax.vmap(function))(x))
    assert re.search(f"<lambda> runs as plain vmap.*{cause}", caplog.text)


def test_another_platform_gets_plain_vmap():
    traced = jax.jit(jax.vmap(mt.fuse(wander), (0, None))).trace(TABLE, 1)
    lowered = traced.lower(lowering_platforms=("tpu",))
    assert (kernel_calls(lowered), "stablehlo.while" in lowered.as_text()) == (0, True)


def test_derivatives_are_those_of_the_plain_function():
    def episode(gain, x, floor):
        end = lax.scan(lambda x, _: (jnp.sin(gain * x) + jnp.sqrt(floor), None), x, length=5)[0]
        return end, (end > 0).astype(jnp.int32)

    def loss(function, gain):
        return jax.jit(jax.vmap(function, (None, 0, None)))(gain, jnp.arange(7.0), 0.0)[0].sum()

    for derivative in (jax.grad, jax.jacfwd, jax.hessian):
        found, expected = (derivative(partial(loss, f))(0.7) for f in (mt.fuse(episode), episode))
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_new_process_loads_the_kernel_and_the_program_from_the_cache(tmp_path, monkeypatch):
    script = """
import sys, jax, numpy, mtevo_jax as mt
from mtevo_jax.kernel import cpu
if sys.argv[1] == "again":
    cpu.build = None
jax.monitoring.register_event_listener(lambda name, **_: print(name))
print(jax.jit(jax.vmap(mt.fuse(lambda x: x * 3 + 1)))(numpy.arange(9)))
"""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    first, again = (
        subprocess.check_output([sys.executable, "-c", script, turn], text=True)
        for turn in ("first", "again")
    )
    assert ("cache_hits" in first, "cache_hits" in again) == (False, True)
    assert first.splitlines()[-1] == again.splitlines()[-1] == str(np.arange(9) * 3 + 1)


@pytest.mark.parametrize("damage", [lambda b: b[:-30], lambda b: b.replace(b"machine", b"Machine")])
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    path, make = tmp_path / "entry.zip", mock.Mock(return_value={"code": b"machine code"})
    caches.stored(path, make)
    caches.stored(path, make)
    path.write_bytes(damage(path.read_bytes()))
    assert (caches.stored(path, make), make.call_count) == ({"code": b"machine code"}, 2)
    assert zipfile.ZipFile(path).testzip() is None
    assert caches.stored(path / "no" / "folder.zip", make) == {"code": b"machine code"}


def test_a_kernel_for_another_processor_has_another_name(monkeypatch):
    def name():
        text = jax.jit(jax.vmap(mt.fuse(jnp.square))).lower(TABLE).as_text()
        return re.search(r"mtevo_\w+", text)[0]

    usual = name()
    monkeypatch.setenv("MTEVO_CPU_FEATURES", "-avx512f")
    monkeypatch.setattr(cpu, "processor", cpu.processor.__wrapped__)
    assert (name() != usual, cpu.processor().vector_bytes < 64) == (True, True)


CALLS = {"Future_Create": 3, "Future_SetAvailable": 3, "ThreadPool_Schedule": 5}  # in words


def test_the_offsets_are_those_of_the_header_that_jaxlib_ships():
    fields = {(kind, name): at for kind, own in cpu.OFFSETS.items() for name, at in own.items()}
    claims = [f"offsetof(XLA_FFI_{kind}, {field}) == {at}" for (kind, field), at in fields.items()]
    claims += [f"sizeof(XLA_FFI_{call}_Args) == {8 * words}" for call, words in CALLS.items()]
    major, minor = cpu.API_VERSION.values()
    claims += [f"XLA_FFI_API_MAJOR == {major} && XLA_FFI_API_MINOR >= {minor}"]
    claims += [f"XLA_FFI_Extension_Metadata == {cpu.METADATA_EXTENSION}"]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(
        f"static_assert({one});\n" for one in claims
    )
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    command = ["c++", "-std=c++17", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_the_lanes_go_to_robots_unless_they_only_dip_into_large_arrays_of_their_own():
    def episode(steps, table, start):
        return lax.scan(lambda at, _: (table[at] + 1, None), start, length=steps)[0]

    def tile(steps, table_axes):
        tables, starts = np.zeros((2, 64, 5000)[table_axes.count(None) :], np.int32), TABLE[:64]
        inner = jax.vmap(mt.fuse(partial(episode, steps)), (table_axes[1], 0))
        text = jax.jit(jax.vmap(inner, (0, None))).lower(tables, starts).as_text()
        return int(re.search(r"mtevo_.*-> \(tensor<[\dx]*x(\d+)xi32>", text)[1])

    assert tile(10, (0, 0)) == 1
    assert min(tile(10, (0, None)), tile(100_000, (0, 0))) >= 8


@pytest.mark.parametrize("target", ["x86-64", "znver4", "sapphirerapids", "neoverse-n1"])
def test_bytes_and_floats_compile_for_other_processors(target, monkeypatch):
    """LLVM ends the process where it cannot. Only AVX-512 counts the bits of bytes itself."""
    triple = "aarch64-unknown-linux-gnu" if "neoverse" in target else "x86_64-unknown-linux-gnu"
    build, built = cpu.build, []

    def also_for_the_target(name, block, layout, host, routines):
        built.append(build(name, block, layout, cpu.Processor(triple, target, ""), routines).code)
        return build(name, block, layout, host, routines)

    def episode(row, x):
        counts = lax.population_count(row ^ row[::-1]) + np.uint8(sum(target.encode()) % 99)
        return counts, row[counts[0]], jnp.sin(x) + row.astype(float) @ jnp.ones(len(row))

    monkeypatch.setattr(cpu, "cached_kernel", lambda name, build: build())
    monkeypatch.setattr(cpu, "build", also_for_the_target)
    for lanes in (1, 64):
        rows = RNG.integers(0, 256, (70, 40), np.uint8)
        assert_like_vmap(episode, rows, floats(70), tolerance=1e-6, lanes=lanes)
    assert [code[:4] for code in built] == [b"\x7fELF"] * 2


def test_lanes_are_checked():
    with pytest.raises(ValueError, match="power of two"):
        mt.fuse(wander, lanes=12)
