"""The array type, the `kernel` decorator, and hashing, search and batching helpers for NumPy and Numba code.

Throughout `curate`, a list of variable-length items is stored as one flat array and an `offsets` array:
(items + 1,) int64, where item `i` is `values[offsets[i]:offsets[i + 1]]`.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise, starmap
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from curate.common.simd import VECTOR_WIDTH, count_set_bits, match_byte_range

Array = NDArray[Any]

# Small enough that a batch's tokens stay in the CPU cache.
BATCH_BYTES = 1 << 21


class _FastLoadCache(FunctionCache):  # type: ignore[misc]
    """Loads a cached kernel without initialising Numba's compiler, which takes longer than a small job."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba on first use. It releases the GIL, and does not check array bounds.

    The machine code is cached on disk. Numba invalidates it only when the function's own file changes, so
    delete `__pycache__` after editing a kernel or a constant that a kernel in another file uses.
    """
    options = {"nogil": True, "error_model": "numpy", "forceinline": True}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache directory is writable, so each process compiles the kernel again.
        return cast(Function, numba.njit(**options)(function))
    # `_FastLoadCache` uses private Numba APIs, so it is enabled only for the version that it was tested with.
    if numba.version_info.short == (0, 68) and not numba.config.DISABLE_JIT:
        dispatcher._cache.__class__ = _FastLoadCache
    return cast(Function, dispatcher)


@kernel
def find_slot(table: Array, key: np.uint64) -> np.uint64:
    """Return the index of `key` in a hash table, or of the empty slot where it belongs, by linear probing.

    `table` is (2**n,) uint64. 0 denotes an empty slot, and at least one slot must be empty.
    """
    slot = key & np.uint64(len(table) - 1)
    while table[slot] != 0 and table[slot] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


def is_member(hashes: Array, members: Array) -> Array:
    """Return `np.isin(hashes, members)` for uint64 hashes, without sorting. 0 (no hash) is never a member."""
    return _is_member(hashes, members, np.zeros(1 << (4 * len(members) + 1).bit_length(), np.uint64))


@kernel
def _is_member(hashes: Array, members: Array, table: Array) -> Array:
    """Insert `members` into the empty hash `table` and look up `hashes`. All three are 1-D uint64."""
    for member in members:
        table[find_slot(table, member)] = member
    is_present = np.empty(len(hashes), np.bool_)
    for index in range(len(hashes)):
        is_present[index] = table[find_slot(table, hashes[index])] != 0
    return is_present


def dedup_sorted(values: Array) -> Array:
    """Return the distinct values of a sorted 1-D array, much faster than `np.unique`."""
    return np.compress(np.append(True, values[1:] != values[:-1])[: len(values)], values)


def split_into_batches(weights: Array, batch_weight: int = BATCH_BYTES) -> list[slice]:
    """Return consecutive slices of `weights` that each sum to about `batch_weight`.

    A batch can exceed `batch_weight` by the weight of its last item.
    """
    if not len(weights):
        return []
    boundaries = np.flatnonzero(np.diff((np.cumsum(weights) - weights) // batch_weight)) + 1
    offsets = [0, *boundaries.tolist(), len(weights)]
    return list(starmap(slice, pairwise(offsets)))


def compute_offsets(lengths: Iterable[int]) -> Array:
    """Return the start of each of the concatenated items, then the total length: (items + 1,) int64."""
    length_array = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate(([0], np.cumsum(length_array, dtype=np.int64)))


@kernel
def find_lower_bound(values: Array, low: int, high: int, target: int | np.uint64) -> int:
    """Return the first index in `range(low, high)` with `values[index] >= target`, else `high`.

    `values` is a 1-D array, sorted in that range. Kernels use this binary search because `np.searchsorted`
    is slow to compile.
    """
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < target else (low, middle)
    return low


@kernel
def bound_byte_count(data: Array, min_byte: int, max_byte: int) -> int:
    """Return a strict upper bound on the count of bytes in [`min_byte`, `max_byte`], for sizing an array.

    `data` is (bytes,) uint8. The bound exceeds the count by at most `VECTOR_WIDTH`.
    """
    upper_bound = VECTOR_WIDTH
    for start in range(0, len(data) - VECTOR_WIDTH + 1, VECTOR_WIDTH):
        upper_bound += count_set_bits(match_byte_range(data, start, min_byte, max_byte))
    return upper_bound
