"""A verdict on a result, without labels: good, doubtful or poor, and why."""

from mvps.quality.assessment import assess_quality
from mvps.quality.types import PersonQuality, Quality, Reason, Verdict, WorstWindow

__all__ = ["PersonQuality", "Quality", "Reason", "Verdict", "WorstWindow", "assess_quality"]
