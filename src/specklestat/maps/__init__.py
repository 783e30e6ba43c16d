"""Maps of speckle statistics, and measurements of regions."""
