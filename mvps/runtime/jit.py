"""The decorators that compile Numba kernels."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# "nnan" and "ninf" are omitted: NaN means unknown and -inf means impossible.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,  # no kernel is passed as a value, and wrappers are slow to compile
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


class _Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


def _build_decorator(**overrides: Any) -> _Decorator:
    def compile_lazily(function: Function) -> Function:
        dispatcher = numba.njit(**_OPTIONS | overrides)(function)
        if numba.extending.is_jitted(dispatcher):  # False under NUMBA_DISABLE_JIT
            _enable_caching(dispatcher)
        return cast(Function, dispatcher)

    return compile_lazily


def _enable_caching(dispatcher: Any) -> None:
    """Cache beside the source or in the home directory. If both are read-only, cache in a private
    temporary directory; without one, every process compiles."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        with suppress(OSError, RuntimeError):
            vars(numba.config)["CACHE_DIR"] = _create_private_directory()
            dispatcher.enable_caching()


def _create_private_directory() -> str:
    """Numba unpickles its cache, so no other user may be able to write to it."""
    if not hasattr(os, "getuid"):
        raise PermissionError("file ownership cannot be checked on this platform")
    path = os.path.join(tempfile.gettempdir(), f"mvps-numba-{os.getuid()}")
    os.makedirs(path, 0o700, exist_ok=True)
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{path} is not private")
    return path


# Compiles on first call, caches on disk and releases the GIL.
kernel = _build_decorator()
# Rounds as written. With fastmath, a fresh and a cached compilation may round differently.
jit_no_fastmath = _build_decorator(fastmath=False)
# For kernels of a few microseconds, less than it takes to reacquire the GIL.
jit_with_gil = _build_decorator(nogil=False)
# For small helpers of hot loops.
jit_inline = _build_decorator(inline="always")
# For kernels that create no arrays. In a short function of many arrays, reference counting costs
# more than the work, both to run and to compile. Each caller links its own copy, so fastmath is
# off: the copies would round differently, and which one runs depends on the state of the cache.
jit_no_allocation = _build_decorator(_nrt=False, fastmath=False)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's ``intrinsic``, typed as kernels call it: without the typing context."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
