"""Mixtures of Gamma, Nakagami or Rayleigh laws, on one EM loop."""
