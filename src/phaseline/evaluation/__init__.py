"""Scores predictions and cross-validates recipes."""
