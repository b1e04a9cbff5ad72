"""ELAN's documents and tab-delimited exports."""

from itertools import combinations

import pytest
from support.labels import write_sample_video
from support.tool_exports import (
    format_aligned,
    format_eaf,
    format_reference,
    format_table,
    make_phases,
    read_export,
)

from phaseline.core.errors import PhaselineError

TIME_FORMATS = {
    "hh:mm:ss.ms": "00:00:{:06.3f}".format,
    "ss.msec": lambda time: str(float(time)),
    "msec": lambda time: str(time * 1000),
    "PAL": "00:00:{:02}:00".format,
}
SELECTIONS = [
    names for count in range(1, 5) for names in combinations(TIME_FORMATS, count) if names != ("PAL",)
]
SUBDIVISIONS = [
    format_reference("b1", "a1", "x") + format_reference("b2", "a1", "y", 'PREVIOUS_ANNOTATION="b1"'),
    format_aligned("b0", 5, 10, "z") + format_aligned("b1", 0, "x", "x") + format_aligned("b2", "x", 5, "y"),
]


@pytest.fixture
def read_rows(tmp_path):
    return lambda text, **options: read_export(tmp_path / "op1.txt", text, **options)


def format_times(names, *times):
    return [TIME_FORMATS[name](time) for time in times for name in names]


@pytest.mark.parametrize("annotations", SUBDIVISIONS)
def test_a_tier_without_times_is_skipped_with_its_dependents(read_rows, annotations):
    tier = f'<TIER TIER_ID="notes" PARENT_REF="phase">{annotations}</TIER>'
    dependent = f'<TIER TIER_ID="more" PARENT_REF="notes">{format_reference("c1", "b1", "w")}</TIER>'
    assert read_rows(format_eaf(tier + dependent)) == make_phases()
    with pytest.raises(PhaselineError, match=r"tier out of body, .* align it"):
        read_rows(format_eaf(tier.replace("notes", "out of body")))


def test_an_aligned_subdivision_is_a_level(read_rows):
    steps = format_aligned("b1", 0, 2, "Access") + format_aligned("b2", 2, 5, "Closure")
    tier = f'<TIER TIER_ID="step" PARENT_REF="phase">{steps}</TIER>'
    assert read_rows(format_eaf(tier)) == make_phases() + make_phases("op1", 2, 5, "step")


def test_a_controlled_vocabulary_supplies_an_empty_value(read_rows):
    tier = f"""<TIER TIER_ID="tool">{format_reference("b1", "a1", "", 'CVE_REF="e1"')}</TIER>"""
    entry = '<CV_ENTRY_ML CVE_ID="e1"><CVE_VALUE LANG_REF="und">Hook</CVE_VALUE></CV_ENTRY_ML>'
    text = format_eaf(f"{tier}<CONTROLLED_VOCABULARY>{entry}</CONTROLLED_VOCABULARY>")
    assert read_rows(text) == [*make_phases(), ("op1", "tool", "Hook", 0, 5)]


def test_time_origin_comes_from_the_available_video(read_rows, tmp_path):
    write_sample_video(tmp_path / "scope.mp4", 1)
    media = "".join(
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///v/{name}" TIME_ORIGIN="{origin}"/>'
        for name, origin in [("room.mp4", 9000), ("scope.mp4", 1500)]
    )
    expected = [("scope", "phase", "Access", 1.5, 6.5), ("scope", "phase", "Closure", 6.5, 11.5)]
    assert read_rows(format_eaf(media=media)) == expected


@pytest.mark.parametrize("names", SELECTIONS, ids="+".join)
def test_tab_delimited_rows(read_rows, names):
    for participant, time_count in [([""], 3), (["Surgeon"], 2), ([], 3)]:
        table = [
            ["Phase", *participant, *format_times(names, *(start, end, end - start)[:time_count]), label]
            for _, _, label, start, end in make_phases(boundary=4)
        ]
        assert read_rows(format_table(table, "\t")) == make_phases(boundary=4)


def test_numbered_labels_are_not_durations(read_rows):
    assert read_rows("default\t\t0.0\t1.0\t1\n") == [("op1", "phase", "1", 0, 1)]


@pytest.mark.parametrize("names", SELECTIONS, ids="+".join)
def test_tab_delimited_columns_from_several_files(read_rows, names):
    titles = [f"{role} - {name}" for role in ("Begin Time", "End Time", "Duration") for name in names]
    segments = [(0, 2, "Access", "Cut"), (2, 5, "Access", ""), (5, 10, "Closure", "")]
    table = [[*titles, "phase", "step", "File", "File Path"]] + [
        [*format_times(names, start, end, end - start), *labels, f"{case}.eaf", f"C:\\eaf\\{case}.eaf"]
        for case in "ab"
        for start, end, *labels in segments
    ]
    expected = [row for case in "ab" for row in (*make_phases(case), (case, "step", "Cut", 0, 2))]
    assert read_rows(format_table(table, "\t")) == expected


def test_a_media_header_names_the_case(read_rows):
    text = '"#file:///v/op%202.mp4 -- offset: 0, duration: 00:00:10.000"\n\nP\t\t0.0\t5.0\tAccess\n'
    assert read_rows(text) == [("op 2", "P", "Access", 0, 5)]
    with pytest.raises(PhaselineError, match=r"media offset; use the \.eaf file"):
        read_rows(text.replace("offset: 0", "offset: 1500"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phase\t\t00:00:00:00\t00:00:05:00\tAccess\n", "SMPTE"),
        ("Begin Time - PAL\tEnd Time - PAL\tphase\n00:00:00:00\t00:00:05:00\tAccess\n", "ss.msec"),
        ("phase\t\t0\t5\tAccess\n", "--unit"),
        (format_eaf().replace("milliseconds", "PAL-frames"), "TIME_UNITS"),
    ],
    ids=lambda value: value[:12],
)
def test_times_without_a_known_unit_are_rejected(read_rows, text, message):
    with pytest.raises(PhaselineError, match=message):
        read_rows(text)
