"""The per-view person detector, which proposes MRP-Net's crops without a calibration."""
