import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="mvps",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "mvps/__init__.py").read_text("utf-8"))[0],
    description="Calibrated multi-camera footage in, tracked 3D skeletons out, on a CPU",
    long_description=(HERE / "README.rst").read_text("utf-8"),
    long_description_content_type="text/x-rst",
    author="The mvps authors",
    license="MIT",
    packages=find_packages(include=["mvps", "mvps.*", "deep", "deep.*"]),
    package_data={
        "mvps": ["*.pyi", "py.typed", "models/*.npz", "report/assets/*"],
        "deep": ["py.typed", "models/*.safetensors"],
    },
    python_requires=">=3.11",
    install_requires=[
        "av>=14",
        "c3d>=0.6",
        "jiter>=0.8",
        "joblib>=1.4",
        "lazy-loader>=0.4",
        "numba>=0.60",
        "numpy>=2.0",
        "onnxruntime>=1.19",
        "opencv-python-headless>=4.10.0.84",
        "pillow>=10",
        "pyyaml>=6",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "tqdm>=4.66",
    ],
    extras_require={
        "analysis": ["matplotlib>=3.8", "pandas>=2.2", "xarray>=2024.7"],
        "dask": ["distributed>=2024.8"],
        "deep": ["matplotlib>=3.8", "safetensors>=0.4", "torch>=2.4", "transformers>=4.45"],
        "deeplabcut": ["h5py>=3.11"],
        "docs": ["sphinx>=7.3"],
        "mediapipe": ["mediapipe==0.10.14"],
        "sleap": ["sleap-io>=0.9"],
        "test": [
            "build",
            "distributed",
            "ezc3d",
            "h5py",
            "hypothesis",
            "imageio-ffmpeg",
            "import-linter>=2.18",
            "matplotlib",
            "mypy",
            "pandas",
            "playwright",
            "pytest",
            "ruff",
            "scikit-image",
            "sleap-io",
            "tables",
            "types-PyYAML",
            "xarray",
        ],
    },
    entry_points={
        "mvps.evidence": ["mrpnet = deep:open_mrpnet"],
        "mvps.adapters": ["mrpnet = deep:adapt_mrpnet"],
    },
)
