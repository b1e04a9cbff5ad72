"""Readers and writers for label files and feature tables."""

from phaseline.formats.names import find_names
from phaseline.formats.options import LabelOptions
from phaseline.formats.reading import read_labels
from phaseline.formats.tables import read_table
from phaseline.formats.writing import format_csv, format_timeline_csv

__all__ = ["LabelOptions", "find_names", "format_csv", "format_timeline_csv", "read_labels", "read_table"]
