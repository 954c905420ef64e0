"""Calibrated multi-camera footage in, tracked 3D skeletons out."""

import lazy_loader

__version__ = "0.1.0"

# The public names are those of __init__.pyi; each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
