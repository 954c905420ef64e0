"""What a run leaves for its user: files, scores and pictures."""
