"""One reader for each format. A reader takes a path and returns a list of `Candidate` arrays."""
