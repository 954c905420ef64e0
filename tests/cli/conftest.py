from pathlib import Path

import pytest
from stored_results import FakePipeline
from takes import write_take

from mvps import pipeline


@pytest.fixture
def fake_pipeline(monkeypatch, tmp_path):
    """Replaces estimation, in a working directory that holds the take ``walk``."""
    fake = FakePipeline()
    monkeypatch.setattr(pipeline, "run_pipeline", fake.run)
    monkeypatch.chdir(tmp_path)
    write_take(Path("walk"))
    return fake
