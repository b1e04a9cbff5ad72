"""Predicts many cases into an output directory."""
