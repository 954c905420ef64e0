"""Calibration from the 2D poses of people."""
