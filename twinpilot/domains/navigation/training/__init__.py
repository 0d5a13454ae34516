"""The compiled world in which navigation's policies and predictor are trained."""
