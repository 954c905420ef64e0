import pytest
from discs import DiscPersonDetector

from mvps.evidence.heatmaps import pose_detector


@pytest.fixture
def disc_detector(monkeypatch):
    """Replaces the person detector, to which discs are not people."""
    detector = DiscPersonDetector()
    monkeypatch.setattr(pose_detector, "load_person_detector", lambda: detector)
    return detector
