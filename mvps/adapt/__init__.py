"""Learning the scene from the take itself, without labels."""
