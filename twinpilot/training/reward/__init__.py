"""This package refines a reward's weights: it diagnoses, proposes, screens, trains and promotes."""
