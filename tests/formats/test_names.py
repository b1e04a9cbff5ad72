import pytest

from phaseline.core.source import VIDEO_SUFFIXES
from phaseline.formats import find_names
from phaseline.formats.names import get_media_stem


@pytest.mark.parametrize(
    ("queries", "names", "expected"),
    [
        (["Calot Triangle", "Clip-Cut"], ["clipcut", "x", "calot_triangle"], [2, 0]),
        (["Pr\u00e4paration"], ["PRA\u0308PARATION"], [0]),
        (["Cut & Coag", "Closure."], ["closure", "cut/coag"], [1, 0]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["X+", "X-"], ["x-", "x+"], [1, 0]),
        (["x", "-x"], ["x"], [0, None]),
        (["x"], ["x+", "x-"], [None]),
        (["x+", "x-"], ["x"], [None, None]),
        (["step 1.1", "step 1.2"], ["step_11", "step_1_2"], [None, 1]),
        (["+"], ["?"], [None]),
        (["a", "a"], ["A"], [0, 0]),
    ],
)
def test_find_names_ignores_spelling_unless_ambiguous(queries, names, expected):
    assert find_names(queries, names) == expected


def test_media_stem_removes_every_video_suffix():
    assert {get_media_stem(f"D:\\theatre\\op1{suffix}") for suffix in VIDEO_SUFFIXES} == {"op1"}
