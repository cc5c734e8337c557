"""Compiles a function with numba, once, for the types in its annotations.

Compiling at import, from numba's cache after the first time, means that no request waits for it.
"""

import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, is_jitted
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])


def _array(dtype: Any, dimensions: int = 1, writable: bool = False) -> types.Array:
    return types.Array(dtype, dimensions, "C", readonly=not writable)


Bytes = Annotated[NDArray[np.uint8], _array(types.uint8)]
ByteTable = Annotated[NDArray[np.uint8], _array(types.uint8, 2)]
Keys = Annotated[NDArray[np.uint64], _array(types.uint64)]
Rows = Annotated[NDArray[np.int32], _array(types.int32)]
Floats = Annotated[NDArray[np.float64], _array(types.float64)]
IntTable = Annotated[NDArray[np.int32], _array(types.int32, 2)]
FloatTable = Annotated[NDArray[np.float64], _array(types.float64, 2)]
Signals = Annotated[NDArray[np.float32], _array(types.float32, 2)]
Slots = Annotated[NDArray[np.uint64], _array(types.uint64, 2)]
Weights = Annotated[NDArray[np.float32], _array(types.float32)]
Key = Annotated[int, types.uint64]

OutFloats = Annotated[NDArray[np.float64], _array(types.float64, writable=True)]
OutKeys = Annotated[NDArray[np.uint64], _array(types.uint64, writable=True)]
OutSlots = Annotated[NDArray[np.uint64], _array(types.uint64, 2, writable=True)]
OutIntTable = Annotated[NDArray[np.int32], _array(types.int32, 2, writable=True)]
OutFloatTable = Annotated[NDArray[np.float64], _array(types.float64, 2, writable=True)]
OutTokens = Annotated[NDArray[np.uint32], _array(types.uint32, 2, writable=True)]
FeatureMatrix = Annotated[NDArray[np.float32], _array(types.float32, 2, writable=True)]


def _arrays(*shapes: tuple[Any, int]) -> types.BaseTuple:
    return types.Tuple([_array(dtype, dimensions, writable=True) for dtype, dimensions in shapes])


_INTS, _INT_TABLE, _FLOAT_TABLE, _FLAGS = (types.int32, 1), (types.int32, 2), (types.float64, 2), (types.uint8, 1)

ItemArrays = Annotated[
    tuple[Any, ...], _arrays((types.uint64, 1), _FLAGS, _INT_TABLE, _INTS, _FLAGS, _INT_TABLE, _FLOAT_TABLE)
]
"""Of a `Catalogue`: keys, status, spans, arena, inherited, value_of, numbers."""
HeapArrays = Annotated[tuple[Any, ...], _arrays((types.float64, 1), _INT_TABLE, _INT_TABLE, _INTS)]
"""Of `Heaps`: merits, lists, pool, positions."""
DetailArrays = Annotated[
    tuple[Any, ...], _arrays((types.uint64, 2), (types.float64, 1), _FLOAT_TABLE, _FLOAT_TABLE, (types.uint64, 1))
]
"""Also of a `Catalogue`: the slots of its items, created, levels, level_scale, and the keys of its values."""
FilterArrays = Annotated[tuple[Any, ...], _arrays(_INT_TABLE, _FLOAT_TABLE)]
"""Of a `where`: clauses, terms."""

_REORDERING = {"reassoc", "contract", "arcp"}  # lets sums run in vector registers; NaN keeps its meaning
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


@cache
def _fingerprint(function: Any) -> str:
    """Of its code, and of the compiled functions and the numbers that it names."""
    parts = [function.__code__.co_code, [one for one in function.__code__.co_consts if not inspect.iscode(one)]]
    for named in map(function.__globals__.get, function.__code__.co_names):
        parts.append(_fingerprint(named.py_func) if is_jitted(named) else isinstance(named, float | int) and named)
    return hashlib.sha256(repr((parts, function.__code__.co_names)).encode()).hexdigest()


class _Cache(FunctionCache):
    """Numba watches only a kernel's own file, and after an upgrade would run the old code of a helper in another."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return *super()._index_key(sig, codegen), _fingerprint(self._py_func)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (cached := super().load_overload(sig, target_context)) is None:
            _tell_of_compiling()
        return cached


@cache
def _tell_of_compiling() -> None:
    logging.getLogger("shelfwise.waiting").info("compiling, which takes up to a minute; later starts are quick")


def kernel(function: F) -> F:
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    compiled: Any = numba.njit(error_model="numpy", fastmath=_REORDERING)(function)
    compiled._cache = _Cache(function)
    compiled.compile(tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints))
    compiled.disable_compile()
    return compiled


def allocating(function: F, **options: Any) -> F:
    """A function that only kernels call."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(F, numba.njit(error_model="numpy", fastmath=_REORDERING, **options)(function))


def helper(function: F) -> F:
    """The same if it makes no array. It then counts no references, which in a loop would cost more than its work."""
    return allocating(function, _nrt=False)


def _prefetch(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        view, zero = context.make_array(array)(context, builder, arguments[0]), context.get_constant(types.intp, 0)
        index = [context.cast(builder, arguments[1], row, types.intp), *[zero] * (array.ndim - 1)]
        address = builder.bitcast(cgutils.get_item_pointer(context, builder, array, view, index), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        for_reading, into_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(function, [address, for_reading, into_every_cache, as_data])

    return types.void(array, row), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""Asks for `array[row]` from memory without waiting. A random row takes 150 ns alone, and under 10 among many."""

AHEAD = 24
"""How many rows ahead a long loop prefetches."""
