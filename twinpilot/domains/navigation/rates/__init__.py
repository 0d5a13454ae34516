"""A drone that is flown by thrust and body rates."""
