"""Reads policy and predictor files, and runs them with onnxruntime."""
