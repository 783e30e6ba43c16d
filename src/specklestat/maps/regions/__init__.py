"""Measurements of regions, with their confidence intervals."""
