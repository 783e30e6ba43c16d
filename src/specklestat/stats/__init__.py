"""Distributions, mixtures and goodness of fit, and the statistical tests of a study."""
