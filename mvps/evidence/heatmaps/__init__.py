"""Top-down 2D pose estimation in video: a person detector, crops, and networks on ONNX Runtime."""
