"""Crops, triangulation and the rig's up axis and unit."""
