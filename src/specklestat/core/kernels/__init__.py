"""Compiled primitives: window sums and smoothers."""
