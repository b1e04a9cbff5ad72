"""Encodes, remuxes and redacts video."""
