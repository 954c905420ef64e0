"""MRP-Net (Kundu et al., 2022): 3D pose and its uncertainty from one view. Needs the deep extra."""

from __future__ import annotations

from importlib.util import find_spec

from mvps.runtime.errors import InputError, format_install_hint


def require_extra() -> None:
    for module in ("torch", "transformers", "safetensors", "onnx"):
        if find_spec(module) is None:
            raise InputError(f"MRP-Net needs {module}: {format_install_hint('deep')}")
