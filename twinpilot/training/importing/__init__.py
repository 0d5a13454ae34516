"""This package converts a policy that was trained elsewhere into a policy file.

Only the modules for torch and Stable-Baselines3 import torch, so an ONNX import works without it.
"""
