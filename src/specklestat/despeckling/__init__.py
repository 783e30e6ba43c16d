"""Filters that remove speckle from raw echo and from B-mode images."""
