"""The change between two scans of one plane, such as the zone of an ablation."""
