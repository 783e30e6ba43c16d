"""Measures over a region, with their intervals."""
