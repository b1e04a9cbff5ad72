"""Receives live feeds."""
