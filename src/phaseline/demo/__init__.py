"""An end-to-end demonstration on synthetic operations."""
