"""Run the benchmarks and write what they print into the page of results. Reads $MVPS_DATA.

python benchmarks/all.py                  all of them
python benchmarks/all.py keypoints lsp    only these; the other sections are kept
"""

import argparse
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

from mvps.io.files import write_files

HERE = Path(__file__).resolve().parent
# A script and its arguments, by name. {peer} is an option that is omitted unless it has a value.
BENCHMARKS = {
    "video": "video.py",
    "video-mrpnet": "video.py --evidence mrpnet",
    "video-speed": "video.py speed {mediapipe}",
    "keypoints": "keypoints.py {pose2sim} {aniposelib}",
    "speed": "speed.py start shelf first {pose2sim}",
    "adaptation": "adaptation.py",
    "lsp": "lsp.py",
    "mrpnet-lsp": "mrpnet_lsp.py",
    "mrpnet-ablation": "mrpnet_ablation.py",
    "diagnoses": "diagnoses.py",
    "quality": "quality.py --evidence keypoints mediapipe mrpnet pixels",
    "calibration": "calibration.py {aniposelib}",
    "angles": "angles.py {opensim_setup}",
}
PEERS = ("pose2sim", "aniposelib", "mediapipe")


def build_command(name: str, values: Mapping[str, str | None]) -> list[str]:
    arguments = []
    for word in BENCHMARKS[name].split():
        key = word.strip("{}")
        if key == word:
            arguments.append(word)
        elif value := values[key]:
            arguments += [f"--{key.replace('_', '-')}", value]
    return arguments


def format_command(name: str, values: Mapping[str, str | None]) -> str:
    """The command as a reader would type it, with placeholders for paths."""
    placeholders = {key: values.get(key) and "PYTHON" for key in PEERS}
    placeholders["opensim_setup"] = values.get("opensim_setup") and "DIR"
    return "``python benchmarks/" + " ".join(build_command(name, placeholders)) + "``"


def describe_commit() -> str:
    git = ["git", "describe", "--always", "--dirty=+changes"]
    commit = subprocess.run(git, cwd=HERE, capture_output=True, text=True).stdout.strip()
    return f"at commit {commit or 'unknown'}"


def run_benchmark(name: str, values: Mapping[str, str | None]) -> str | None:
    """The section's text, or None if the script failed."""
    script, *arguments = build_command(name, values)
    title = f"{format_command(name, values)} {describe_commit()}::\n\n"
    process = subprocess.run(
        [sys.executable, HERE / script, *arguments], stdout=subprocess.PIPE, text=True
    )
    print(process.stdout, flush=True)
    if process.returncode or not process.stdout.strip():
        return None
    text = re.sub(r" +$", "", process.stdout.strip("\n"), flags=re.M)
    if data := os.environ.get("MVPS_DATA"):
        text = text.replace(os.path.abspath(data), "$MVPS_DATA")
    return title + textwrap.indent(text, "    ")


def split_page(name: str, page: Path) -> tuple[str, str]:
    """The page's text before the benchmark's output, and after it."""
    text = page.read_text("utf-8")
    match = re.search(rf"^\.\. begin {name}\n(.*?)^\.\. end$", text, flags=re.M | re.S)
    if match is None:
        sys.exit(f"{page} has no block for {name}: add the lines '.. begin {name}' and '.. end'")
    return text[: match.start(1)], text[match.end(1) :]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="PYTHON", help="an interpreter that has it")
    parser.add_argument("--opensim-setup", metavar="DIR", help="Pose2Sim's OpenSim_Setup")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "results.rst")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {unknown.pop()!r}; there are {', '.join(BENCHMARKS)}")
    names, failed = options.names or list(BENCHMARKS), []
    for name in names:
        split_page(name, options.out)  # fail before any benchmark runs
    for name in names:
        print(f"== {name}", flush=True)
        if text := run_benchmark(name, vars(options)):
            before, after = split_page(name, options.out)
            write_files({options.out: f"{before}\n{text}\n\n{after}".encode()})
        else:
            failed.append(name)
    if failed:
        sys.exit(f"Failed, and left unchanged: {', '.join(failed)}")


if __name__ == "__main__":
    main()
