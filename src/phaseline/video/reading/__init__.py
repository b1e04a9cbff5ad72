"""Indexes and decodes recordings by time."""
