"""Calibration from a ChArUco board or a checkerboard."""
