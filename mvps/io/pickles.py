"""Reading the plain data in a pickle, without importing or calling anything that it names."""

from __future__ import annotations

import io
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.files import read_bytes, record_input_paths
from mvps.io.limits import MAX_SMALL_FILE_BYTES
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError


class _DtypeStub:
    """Replaces NumPy's dtype, whose own unpickling trusts the file with pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


def _build_array(data: bytes, stub: _DtypeStub, shape: tuple[int, ...], order: Any = "C") -> Array:
    dtype = np.dtype(stub.byte_order + stub.code)
    if dtype.kind not in "biufU":
        raise InputError(f"contains an array of {dtype}; only numbers and text are allowed")
    return np.frombuffer(data, dtype).reshape(shape, order=order)


class _ArrayStub:
    """Replaces NumPy's array until it is converted to one."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def __array__(self, *_: Any, **__: Any) -> Array:
        _version, shape, dtype, is_fortran, data = self.state
        return _build_array(data, dtype, shape, "F" if is_fortran else "C").copy()


class _ObjectStub(list[Any]):
    """Replaces an object of any other class. It keeps a sequence's items and discards the rest."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass

    def __setitem__(self, *_: Any) -> None:
        pass


_ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _DtypeStub,
    ("numpy", "ndarray"): _ArrayStub,
    ("numpy.core.multiarray", "_reconstruct"): _ArrayStub,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: _build_array(data, dtype, ()).item(),
    ("numpy.core.numeric", "_frombuffer"): _build_array,
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # protocol 2's bytes
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): defaultdict,
    ("builtins", "list"): list,
    ("__builtin__", "list"): list,
}


class _DataUnpickler(pickle.Unpickler):
    skip_objects = False

    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("numpy._core", "numpy.core"), name
        if key not in _ALLOWED_GLOBALS and not self.skip_objects:
            raise InputError(f"refers to {module}.{name}; only arrays and containers are allowed")
        # A new class each time, since a pickle can set attributes on what it names.
        return _ALLOWED_GLOBALS.get(key) or type("Stub", (_ObjectStub,), {})


def unpickle_data(data: bytes, skip_objects: bool = False) -> Any:
    """Containers, numbers and text; arrays are stubs for ``np.array`` to convert.

    Any other object is an error or, with ``skip_objects``, an inert stub.
    """
    unpickler = _DataUnpickler(io.BytesIO(data))
    unpickler.skip_objects = skip_objects
    try:
        return unpickler.load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"a damaged pickle ({error})") from error


def read_pickle(
    path: Path, max_bytes: int = MAX_SMALL_FILE_BYTES, skip_objects: bool = False
) -> Any:
    record_input_paths(path)
    return unpickle_data(read_bytes(path, max_bytes), skip_objects)
