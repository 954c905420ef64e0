"""Many takes in one command."""

import csv
import shutil
from pathlib import Path

from mvps.run import main


def read_table(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_batch_survives_a_bad_take_and_resumes(fake_pipeline, capsys):
    fake_pipeline.info = {"verdict": "good"}
    shutil.copytree("walk", "day/walk")
    arguments = ["walk", "run", "day/walk", "--out", "all"]
    assert main(arguments) == 2 and len(fake_pipeline.calls) == 2
    assert "failed: no such directory" in capsys.readouterr().out
    assert [row["outcome"] for row in read_table("all/batch.csv")] == ["done", "failed", "done"]
    shutil.copytree("walk", "run")
    assert main(arguments) == 0 and len(fake_pipeline.calls) == 3
    output, errors = capsys.readouterr()
    assert [line.split() for line in output.splitlines()[-3:]] == [
        f"{take} good 6 2 2.0 - - {outcome}: {Path('all', name)}".split()
        for take, outcome, name in [
            ("walk", "reused", "walk"),
            ("run", "done", "run"),
            (Path("day/walk"), "reused", "walk-2"),
        ]
    ]
    assert errors.count("assuming 25 fps") == 3


def test_directory_of_takes_is_a_batch_whose_names_stay_text(fake_pipeline):
    fake_pipeline.info = {"verdict": "doubtful"}
    for name in ("=1+2", "a #b & c"):
        shutil.copytree("walk", f"day/{name}")
    assert main(["day", "-q"]) == 0
    rows = read_table("results/batch.csv")
    assert [(row["take"], row["verdict"], row["frames"]) for row in rows] == [
        ("'=1+2", "doubtful", "6"),
        ("a #b & c", "doubtful", "6"),
    ]
    link = '<a href="./a%20%23b%20%26%20c/report.html">a #b &amp; c</a>'
    assert link in Path("results/index.html").read_text("utf-8")


def test_batch_files_never_replace_the_users(fake_pipeline):
    shutil.copytree("walk", "run")
    Path("results").mkdir()
    Path("results/index.html").write_text("the user's")
    main(["walk", "run"])
    Path("results/batch.csv").write_text("edited")
    for _ in range(2):
        main(["walk", "run"])
    names = {path.name for path in Path("results").glob("[!.]*.*")}
    assert names == {"index.html", "index-2.html", "batch.csv", "batch-2.csv"}
    assert Path("results/index.html").read_text() == "the user's"
    assert Path("results/batch.csv").read_text() == "edited"
