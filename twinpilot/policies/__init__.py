"""The policy file, and running it with onnxruntime."""
