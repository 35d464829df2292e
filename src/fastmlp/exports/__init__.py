"""Files that fastmlp writes: models, ONNX graphs, Theta files and predictions."""
