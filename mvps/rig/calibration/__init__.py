"""Calibration of a rig, from a board or from the people in a take."""
