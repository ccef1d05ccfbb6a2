"""The function that XLA calls on a CPU. It shares a kernel's tiles among XLA's threads.

No thread waits for another. Each takes tiles until none is left, and the last to finish completes
a future, on which XLA resumes the program. So a busy pool cannot deadlock.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mtevo_jax.kernel.code import BYTE, I32, I64, POINTER, Code, Value, listed
from mtevo_jax.kernel.graph import Block
from mtevo_jax.kernel.layout import Layout

# Offsets in bytes, from xla/ffi/api/c_api.h, and that API's version.
OFFSETS = {
    "CallFrame": {"extension_start": 8, "api": 16, "ctx": 24, "future": 168}
    | {"args.args": 72, "rets.rets": 112},
    "Metadata_Extension": {"extension_base.type": 8, "metadata": 24},
    "Metadata": {"api_version.major_version": 24, "api_version.minor_version": 28, "traits": 32},
    "Buffer": {"data": 24, "dims": 40},
    "Api": {"XLA_FFI_ThreadPool_Schedule": 136}
    | {"XLA_FFI_Future_Create": 152, "XLA_FFI_Future_SetAvailable": 160},
}
API_VERSION = {"api_version.major_version": 0, "api_version.minor_version": 3}
METADATA_EXTENSION = 1
SHARES_FOR_A_THREAD = 16  # more would contend for the counter, and fewer would balance worse

# The threads share a job: these words, then each axis's count and each buffer's address.
TAKEN, STARTED, FINISHED, THREADS, API, FUTURE, HEADER = range(7)


def job_words(block: Block, layout: Layout) -> int:
    return HEADER + len(layout.axes) + len(block.arguments) + len(block.results) + 1


def handler(symbol: str, block: Block, layout: Layout) -> str:
    """XLA calls it once to ask for its API version, and then with the buffers.

    The last two results are the scratch memory, with a row for each thread, and the job.
    """
    code = Code()
    frame, null = Value(code, "%frame", POINTER), Value(code, "null", POINTER)
    extension = _field(frame, "CallFrame.extension_start")
    with code.when(extension.differs(null)):
        kind = code.load(_place(extension, "Metadata_Extension.extension_base.type"), I32)
        with code.when(kind.equals(METADATA_EXTENSION)):
            metadata = _field(extension, "Metadata_Extension.metadata")
            for name, number in (API_VERSION | {"traits": 0}).items():
                code.store(_place(metadata, f"Metadata.{name}"), code.constant(number, I32))
            code.leave(null)

    operands = _words(_field(frame, "CallFrame.args.args"), len(block.arguments), POINTER)
    results = _words(_field(frame, "CallFrame.rets.rets"), len(block.results) + 2, POINTER)
    *data, job = (_field(buffer, "Buffer.data") for buffer in (*operands, *results))
    counts = _words(_field(results[0], "Buffer.dims"), len(layout.axes), I64)
    (threads,) = _words(_field(results[-2], "Buffer.dims"), 1, I64)
    api, zero = _field(frame, "CallFrame.api"), threads.like(0)
    # The frame ends with this call, while the other threads may run on.
    _store(job, [zero, zero, zero, threads, api, null, *counts, *data])
    with code.when(threads > 1):
        (future,) = _call_api(api, "Future_Create", null)[1:]
        for place in (code.offset(job, I64, FUTURE), _place(frame, "CallFrame.future")):
            code.store(place, future)
        task = _field(frame, "CallFrame.ctx"), Value(code, "@take_tiles", POINTER), job
        with code.count(threads - 1, I64):
            error, *_ = _call_api(api, "ThreadPool_Schedule", *task)
            with code.when(error.differs(null)):  # there is no pool, so no task was scheduled
                code.leave(error)
    code.lines.append(f"call void @take_tiles({job})")
    return code.function(f"ptr @{symbol}(ptr %frame)", str(null))


def take_tiles(block: Block, layout: Layout, scratch: Sequence[int]) -> str:
    """Each thread's function. `scratch` has the bytes of each region of its scratch memory."""
    code = Code()
    job, end = Value(code, "%job", POINTER), HEADER + len(layout.axes)

    def word(number: int, dtype: np.dtype = I64) -> Value:
        return code.load(code.offset(job, I64, number), dtype)

    def add(number: int, amount: Value | int) -> Value:
        place, amount = code.offset(job, I64, number), code.constant(amount, I64)
        return code.emit(f"atomicrmw add {place}, {amount} acq_rel", I64, pure=False)

    threads, counts = word(THREADS), [word(n) for n in range(HEADER, end)]
    *data, spare = (word(n, POINTER) for n in range(end, job_words(block, layout)))
    firsts = itertools.accumulate(scratch[:-1], initial=add(STARTED, 1) * sum(scratch))
    regions = [code.offset(spare, BYTE, first) for first in firsts][: len(scratch)]
    tiles = math.prod(counts[1:], start=counts[0])
    share = threads.equals(1).select(tiles, tiles // (threads * SHARES_FOR_A_THREAD) + 1)
    with code.loop() as after:
        code.branch((first := add(TAKEN, share)) < tiles, after)
        with code.count(share.call("smin", tiles - first), I64) as number:
            pointers = layout.tile_starts(block, data, first + number, counts) + regions
            code.lines.append(f"call void @robot({listed(pointers)})")
    # Once a thread has counted itself, only the last one may still read the job.
    with code.when(add(FINISHED, 1).equals(threads - 1) & (threads > 1)):
        _call_api(word(API, POINTER), "Future_SetAvailable", word(FUTURE, POINTER))
    return code.function("internal void @take_tiles(ptr %job) noinline")


def _call_api(api: Value, name: str, *fields: Value) -> list[Value]:
    """Call one of XLA's functions. Returns its error, and its struct's fields afterwards."""
    code, words = api.code, 2 + len(fields)
    struct = code.allocate(I64, words)
    _store(struct, [code.constant(8 * words, I64), code.constant(0, I64), *fields])
    function = _field(api, f"Api.XLA_FFI_{name}")
    error = code.emit(f"call ptr {function.text}({struct})", POINTER, pure=False)
    return [error, *_words(struct, words, POINTER)[2:]]


def _place(struct: Value, field: str) -> Value:
    kind, _, member = field.partition(".")
    return struct.code.offset(struct, BYTE, OFFSETS[kind][member])


def _field(struct: Value, field: str) -> Value:
    return struct.code.load(_place(struct, field), POINTER)


def _words(array: Value, count: int, dtype: np.dtype) -> list[Value]:
    return [array.code.load(array.code.offset(array, I64, n), dtype) for n in range(count)]


def _store(array: Value, words: Sequence[Value]) -> None:
    for number, word in enumerate(words):
        array.code.store(array.code.offset(array, I64, number), word)
