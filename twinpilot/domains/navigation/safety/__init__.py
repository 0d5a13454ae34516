"""What the gate asks of navigation: the envelope, and what the predictor is shown."""
