"""Detects the frames of a recording that show anything but the inside of a body. It needs no labels."""

from phaseline.postprocessing.out_of_body.detection import OutOfBodyDetection, detect_out_of_body

__all__ = ["OutOfBodyDetection", "detect_out_of_body"]
