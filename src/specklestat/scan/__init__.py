"""The data model: dimension names, signal kind, geometry and units."""
