"""Densities, estimators and goodness of fit."""
