"""Region statistics, tumour localisation and plaque classification."""
