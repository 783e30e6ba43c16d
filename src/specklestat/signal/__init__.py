"""From a scan to an envelope: detection, usable samples, resolution and scan conversion."""
