"""The time and memory of whole commands that render, train and adapt, on a rendered take."""

import argparse
import tempfile
from importlib.util import find_spec
from pathlib import Path

from speed import measure_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="0.1", help="of mvps.train (default: 0.1)")
    commands = [
        "mvps.synthetic demo take --frames 25",
        f"mvps.train take --out model.npz --effort {parser.parse_args().effort}",
        "deep predict take/videos/cam0.mp4 --quiet",
        "deep adapt take/videos/cam0.mp4 --out model.safetensors --steps 10 --quiet",
    ]
    with tempfile.TemporaryDirectory() as directory:
        for command in commands:
            if find_spec("torch") or not command.startswith("deep"):
                cost = measure_command(Path(directory), "-m", *command.split())
                print(f"python -m {command}\n    {cost}", flush=True)


if __name__ == "__main__":
    main()
