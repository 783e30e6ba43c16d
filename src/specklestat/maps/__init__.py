"""Maps of speckle statistics, all on one engine for local sums."""
