"""Model training: encoder fine-tuning, temporal models, cross-validation and export."""
