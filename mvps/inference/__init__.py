"""From candidates to tracked 3D poses."""
