"""Rendered people: training portraits, multi-view scenes and simulated detections."""
