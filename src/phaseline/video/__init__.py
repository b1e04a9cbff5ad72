"""Reads recordings by time, receives live feeds and writes video. No other package imports PyAV."""

from phaseline.video.conversion import View
from phaseline.video.reading.recording import READER_VERSION, Frame, Recording, open_recording
from phaseline.video.sorting import natural_key
from phaseline.video.writing.from_arrays import write_video

__all__ = ["READER_VERSION", "Frame", "Recording", "View", "natural_key", "open_recording", "write_video"]
