"""The array type of annotations. Shapes and dtypes are given in docstrings."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
