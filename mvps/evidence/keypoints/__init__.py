"""Any detector's 2D keypoints as evidence."""
