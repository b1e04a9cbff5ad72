"""Seeded property tests of times, numbers and sheets. `FUZZ_EXAMPLES=20000` gives a longer, unseeded run."""

import csv
import io
import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support.labels import list_segments, write_text

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.formats import LabelOptions, read_labels, read_table
from phaseline.formats.numbers import parse_numbers, parse_times
from phaseline.formats.options import UNITS
from phaseline.formats.tables import is_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
fuzz_settings = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    database=None,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

HEADERS = [
    "Video,Phase,Start,End",
    "phase,start_frame,end_frame,fps",
    "phase,step,Start (mm.ss),Duration (s)",
    "case,level,label,start,end,confidence",
    "time,phase",
    "frame,phase,out_of_body",
    "path,label",
    "ID,A-S,A-E,B-S,B-E",
    "Video,Start,End",
    "time,x,y",
    "x,time (ms),note",
    "",
]
TIMES = ["0", "1", "5", "90", "1.35", "22.30", "1,5", "1 000,5", "0:05", "09:15", "10:45:00", "1.02.30"]
TIMES += ["00:00:01:12", "01:00:00;02", "1 min", "9:15 PM"]
OTHERS = [
    "",
    "NA",
    "nan",
    "inf",
    "1e308",
    "9" * 400,
    "-1",
    "#REF!",
    "²",
    "٣",
    "a/1.png",
    "a/v.mp4",
    "b/v.mp4",
]
OTHERS += ["A", "B", "end", "Total", "Start", "/", "true", "9" * 400 + ":00"]
cells = st.sampled_from(TIMES) | st.sampled_from(OTHERS) | st.text("0123456789:.,;-e \"'\n", max_size=8)


def create_error(index, cause):
    return PhaselineError(f"{index}: {cause}")


def format_delimited(lines, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(lines)
    return text.getvalue()


@st.composite
def draw_sheet(draw):
    titles = draw(st.sampled_from(HEADERS)).split(",")
    width = len(titles) if titles[0] else draw(st.integers(1, 3))
    # Mostly valid columns let an example reach the code behind the cell parsers.
    value_pools = [
        draw(st.lists(st.sampled_from(TIMES) | cells, min_size=1, max_size=3)) for _ in range(width)
    ]
    body = draw(st.lists(st.tuples(*map(st.sampled_from, value_pools)), max_size=5))
    return format_delimited([titles, *body], draw(st.sampled_from(",;\t")))


@fuzz_settings
@given(draw_sheet(), st.sampled_from([None, *UNITS]), st.sampled_from([None, 0.2, 25, 29.97]))
def test_any_sheet_is_read_or_rejected_with_a_cause(tmp_path, text, unit, fps):
    path = write_text(tmp_path / "op1_oob.csv" if len(text) % 3 == 0 else tmp_path / "op1.csv", text)
    try:
        timelines = read_labels(path, LabelOptions(fps=fps, unit=unit))
    except PhaselineError as error:
        assert "is damaged" not in str(error) and "is incomplete" not in str(error)  # Wrapped exceptions.
    else:
        assert all(0 <= start <= end <= 48 * 3600 for *_, start, end in list_segments(timelines))
    is_table(path)
    with suppress(PhaselineError):
        table = read_table(Source("op1", "table", (path,)))
        assert table.values.shape == (len(table.times), len(table.columns))
        assert (table.times[1:] > table.times[:-1]).all()


@fuzz_settings
@given(st.lists(cells | st.text(max_size=6), max_size=4), st.sampled_from(["", ",", ";"]))
def test_parsed_times_are_never_negative_or_infinite(column, delimiter):
    with suppress(PhaselineError):
        values = parse_times(column, delimiter, create_error).values
        assert len(values) == len(column) and not any(value < 0 or value == float("inf") for value in values)


@fuzz_settings
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"])
)
def test_numbers_round_trip_in_any_locale(hundredths, separators):
    column = [f"{value / 100:,.2f}".translate(str.maketrans(",.", separators)) for value in hundredths]
    assert parse_numbers(column, ";", create_error).tolist() == [value / 100 for value in hundredths]


TIME_FORMATS = {
    "s": str,
    "ms": lambda seconds: seconds * 1000,
    "mm:ss": lambda seconds: f"{seconds // 60}:{seconds % 60:02}",
    "mm.ss": lambda seconds: f"{seconds // 60 + seconds % 60 / 100:g}",
    "hh:mm:ss": lambda seconds: f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
    "hh:mm:ss:ff": lambda seconds: f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:00",
}


@fuzz_settings
@given(
    st.lists(st.integers(1, 10_000), min_size=1, max_size=6, unique=True),
    st.sampled_from(sorted(TIME_FORMATS)),
    st.sampled_from(",;\t"),
    st.randoms(),
)
def test_a_timeline_round_trips_in_any_stated_format(tmp_path, ends, unit, delimiter, random):
    ends.sort()
    expected = [("op1", "phase", f"L{end}", start, end) for start, end in zip([0, *ends], ends, strict=False)]
    body = [[label, *map(TIME_FORMATS[unit], times)] for _, _, label, *times in expected]
    random.shuffle(body)
    text = format_delimited([["Phase", f"Start ({unit})", f"End ({unit})"], *body], delimiter)
    assert (
        list_segments(read_labels(write_text(tmp_path / "op1.csv", text), LabelOptions(fps=25))) == expected
    )
