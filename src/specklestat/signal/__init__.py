"""Signal processing: envelope detection, sample validity, resolution and scan conversion."""
