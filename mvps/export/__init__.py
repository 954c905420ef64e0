"""Poses in the formats of other tools."""
