"""Learning a model for pixels from labelled images."""
