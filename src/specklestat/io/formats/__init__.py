"""One small reader for each format. Each has ``read(path) -> list[Candidate]``."""
