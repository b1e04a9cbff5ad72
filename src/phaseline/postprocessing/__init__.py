"""Calibration, out-of-distribution detection and out-of-body detection."""
