"""How every hot loop is compiled."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import numba

from oddflow_detectors.caching import can_cache

Function = TypeVar("Function", bound=Callable[..., Any])
_HELPER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}

# numba imports scipy.linalg just to see whether it has BLAS, which no kernel here uses. That costs 0.1 s and 25 MB.
if "scipy.linalg" not in sys.modules:
    sys.modules["scipy.linalg.cython_blas"] = cast(Any, None)
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules["scipy.linalg.cython_blas"]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    return cast(Function, numba.njit(cache=can_cache(function), nogil=True, error_model="numpy")(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so skips the atomic reference counts on each array it passes on."""
    return cast(Function, numba.njit(cache=can_cache(function), nogil=True, error_model="numpy", _nrt=False)(function))


def helper(function: Function) -> Function:
    """Compile a function that allocates nothing and that only kernels call. It is cached as part of them."""
    return cast(Function, numba.njit(error_model="numpy", **_HELPER)(function))


def inlined(function: Function) -> Function:
    """A helper that is tiny, or whose arguments are too many to pass on at each call."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **_HELPER)(function))


def expanded(function: Function) -> Function:
    """A helper that returns a view of raw memory, which numba allows only once it is part of its caller."""
    return cast(Function, numba.njit(error_model="numpy", inline="always", **_HELPER)(function))


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile, now, a function that kernels call by its `address`. It is cached apart from them."""
    return numba.cfunc(signature, cache=can_cache(function), error_model="numpy", _nrt=False)(function)
