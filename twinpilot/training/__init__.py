"""This package trains and imports policies, predictors and adapters. No other imports torch."""
