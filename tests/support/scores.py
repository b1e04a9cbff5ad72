"""Timelines written as text: one letter per second, `.` for a gap, `?` for missing, `!` for unrecognised."""

from itertools import groupby

from phaseline.core.timeline import MISSING, STATUS, UNRECOGNISED, Segment, Timeline

_STATUSES = {"?": MISSING, "!": UNRECOGNISED}


def parse_timeline(case="case", duration=None, confidence=None, **levels):
    rows = {}
    status = set()
    for name, text in levels.items():
        rows[name], start = [], 0
        for letter, run in groupby(text):
            end = start + len(list(run))
            if letter in _STATUSES:
                status.add(Segment(_STATUSES[letter], start, end))
            elif letter != ".":
                rows[name].append(Segment(letter, start, end, confidence))
            start = end
    return Timeline(case, {**rows, STATUS: status}, duration)
