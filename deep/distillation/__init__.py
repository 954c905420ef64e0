"""Training on photo collections: a fine-tuned DINOv2 teacher is distilled into MRP-Net."""
