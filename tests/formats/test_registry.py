"""A label format needs only a reader and one `register_format` call."""

import pytest
from support.labels import list_segments, write_sample_video, write_text

import phaseline
from phaseline.formats.parsed_labels import RawSegment
from phaseline.formats.registry import LABEL_FORMATS, LABEL_SUFFIXES, register_format

EXPECTED = [("op1", "phase", "Access", 0, 4), ("op1", "phase", "Closure", 4, 10)]


def add_chapters(parsed, chapters):
    """Add chapters written as `LABEL@START-END`."""
    for index, chapter in enumerate(chapters, 1):
        label, _, interval = chapter.partition("@")
        start, end = map(float, interval.split("-"))
        parsed.add(parsed.resolve_case(), "phase", RawSegment(start, end, label, f"chapter {index}"))
    return bool(chapters)


def read_toy_bytes(parsed, content):
    return add_chapters(parsed, content.decode().split())


def read_toy_json(parsed, document):
    return add_chapters(parsed, document.get("chapters", []))


def read_toy_xml(parsed, root):
    return root.tag == "chapters" and add_chapters(parsed, root.text.split())


def read_toy_sheet(parsed, sheet):
    return add_chapters(parsed, [cell for _, cells in sheet.head for cell in cells if "@" in cell])


@pytest.fixture(autouse=True)
def restore_registry():
    formats, suffixes = LABEL_FORMATS.copy(), LABEL_SUFFIXES.copy()
    yield
    LABEL_FORMATS[:] = formats
    LABEL_SUFFIXES.intersection_update(suffixes)


@pytest.mark.parametrize(
    ("container", "read", "text"),
    [
        ("bytes", read_toy_bytes, "Access@0-4 Closure@4-10"),
        ("json", read_toy_json, '{"chapters": ["Access@0-4", "Closure@4-10"]}'),
        ("xml", read_toy_xml, "<chapters>Access@0-4 Closure@4-10</chapters>"),
        ("sheet", read_toy_sheet, "Access@0-4,Closure@4-10\n"),
    ],
)
def test_a_registered_format_is_read_from_a_file_and_a_data_directory(tmp_path, container, read, text):
    write_sample_video(tmp_path / "op1.mp4")
    path = write_text(tmp_path / "op1.toy", text)
    for location in (path, tmp_path):
        with pytest.raises(phaseline.PhaselineError):
            phaseline.read_labels(location)
    register_format("Toy", container, read, ".toy")
    assert list_segments(phaseline.read_labels(path)) == EXPECTED
    assert list_segments(phaseline.read_labels(tmp_path)) == EXPECTED


def test_a_bytes_reader_receives_only_files_with_its_suffix(tmp_path):
    register_format("Toy", "bytes", read_toy_bytes, ".toy")
    path = write_text(tmp_path / "op1.csv", "phase,start_s,end_s\nAccess,0,4\nClosure,4,10\n")
    assert list_segments(phaseline.read_labels(path)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [("Access@4-0", "chapter 1: 'Access' ends before it starts"), ("Access@x", "is damaged")],
)
def test_invalid_input_to_a_registered_reader_names_the_file(tmp_path, text, message):
    register_format("Toy", "bytes", read_toy_bytes, ".toy")
    with pytest.raises(phaseline.PhaselineError, match=f"op1.toy: {message}"):
        phaseline.read_labels(write_text(tmp_path / "op1.toy", text))


def test_the_error_for_an_unknown_document_lists_the_registered_formats(tmp_path):
    register_format("Toy", "json", read_toy_json)
    with pytest.raises(phaseline.PhaselineError, match=r"is JSON, but not .*Label Studio.*Toy"):
        phaseline.read_labels(write_text(tmp_path / "op1.json", '{"a": 1}'))
