"""The rig: diagnosis from per-view detections, its correction, refinement and calibration."""

from mvps.rig.correction import Offsets, RigCorrection, apply_rig_correction, shift_take

__all__ = ["Offsets", "RigCorrection", "apply_rig_correction", "shift_take"]
