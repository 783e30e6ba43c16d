"""Reading scans and masks, and saving results."""
