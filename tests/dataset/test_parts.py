import pytest

from phaseline.dataset.discovery import discover_sources


def discover_cases(root, directory, stems):
    (root / directory).mkdir(exist_ok=True)
    for stem in stems.split(","):
        (root / directory / f"{stem}.mp4").touch()
    return {source.case: error for source, error in discover_sources([root]).items()}


@pytest.mark.parametrize(
    ("directory", "stems"),
    [
        ("op2", "part1,part2"),
        ("smith", "Teil 1,Teil 2"),
        ("2024", "chole_pt1,chole_pt2"),
        ("Case 7", "VID001,VID002"),
        ("video01", "a,b"),
        ("SBP07", "20240325_091500,20240325_094500"),
        ("op3", "op3,op3 (2)"),
    ],
)
def test_parts_are_one_case(tmp_path, directory, stems):
    assert discover_cases(tmp_path, directory, stems) == {directory: None}


def test_videos_with_their_own_case_numbers_are_separate_cases(tmp_path):
    assert discover_cases(tmp_path, "2024", "op1,op2_redo") == {"op1": None, "op2_redo": None}


@pytest.mark.parametrize(
    ("directory", "stems"),
    [
        ("2024", "VID001,VID002"),
        ("2024-03-25", "1,2"),
        ("March 2024", "video01,video02"),
        ("03", "video01,video02"),
        ("day1", "VID001,VID002"),
        ("Smith", "VID001,VID002"),
        ("cholec80", "video01,video02"),
        ("train", "op1_part1,op1_part2,op2_part1"),
        ("op1", "endoscope,room"),
    ],
)
def test_ambiguous_videos_are_refused_until_cases_csv_settles_them(tmp_path, directory, stems):
    assert "separate cases or the parts of one" in discover_cases(tmp_path, directory, stems)[directory]
    for cases in ([directory], stems.split(",")):
        (tmp_path / "cases.csv").write_text("case,site\n" + "".join(f"{case},north\n" for case in cases))
        assert discover_cases(tmp_path, directory, stems) == dict.fromkeys(cases)


def test_labels_under_the_directory_name_show_that_it_is_one_case(tmp_path):
    (tmp_path / "labels.csv").write_text("case,label,start,end\nsmith,Access,0,5\n")
    assert discover_cases(tmp_path, "smith", "VID001,VID002") == {"smith": None}
