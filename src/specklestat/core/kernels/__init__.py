"""Compiled primitives for window sums, smoothing and morphology."""
