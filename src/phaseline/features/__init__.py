"""Feature extraction from recordings and tables, and the feature cache."""
