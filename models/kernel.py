"""Compiles a function with numba, once, for the types in its annotations.

Compiling at import, from numba's cache after the first time, means that no request waits for it.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])


def _array(dtype: Any, dimensions: int = 1, writable: bool = False) -> types.Array:
    return types.Array(dtype, dimensions, "C", readonly=not writable)


Bytes = Annotated[NDArray[np.uint8], _array(types.uint8)]
Keys = Annotated[NDArray[np.uint64], _array(types.uint64)]
Rows = Annotated[NDArray[np.int32], _array(types.int32)]
Floats = Annotated[NDArray[np.float64], _array(types.float64)]
IntTable = Annotated[NDArray[np.int32], _array(types.int32, 2)]
FloatTable = Annotated[NDArray[np.float64], _array(types.float64, 2)]
Signals = Annotated[NDArray[np.float32], _array(types.float32, 2)]
Slots = Annotated[NDArray[np.uint64], _array(types.uint64, 2)]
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
FilterArrays = Annotated[tuple[Any, ...], _arrays(_INT_TABLE, _FLOAT_TABLE)]
"""Of a `where`: clauses, terms."""

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def kernel(function: F) -> F:
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints)
    return cast(F, numba.njit([signature], cache=True, error_model="numpy")(function))


def helper(function: F) -> F:
    """A function that only kernels call."""
    return cast(F, numba.njit(error_model="numpy", forceinline=True)(function))
