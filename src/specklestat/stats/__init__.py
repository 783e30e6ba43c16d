"""Laws, mixtures and tests of fit; repeatability and discrimination."""
