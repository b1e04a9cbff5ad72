"""The inference pipeline, the trained model and its stored form."""
