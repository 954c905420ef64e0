"""Evidence from pixels: shape contexts, boosted part classifiers and a spatial model."""
