"""Many scans: running them, keeping their results, and comparing groups."""
