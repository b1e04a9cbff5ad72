"""Readers and writers for annotation tools' files."""
