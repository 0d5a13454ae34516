"""The parts for any road and any drivers, after Responsibility-Sensitive Safety (RSS)."""
