import json

import av
import openpyxl
import pytest
from support.labels import (
    HEADER,
    format_two_phases,
    generate_frames,
    list_segments,
    write_sample_table,
    write_sample_video,
    write_table_dataset,
    write_text,
)

from phaseline.core.errors import PhaselineError
from phaseline.dataset import find_sources, load_dataset, load_timelines, select_training_cases
from phaseline.formats import LabelOptions
from phaseline.storage.outputs import write_output


def create_empty_files(directory, *names):
    return [write_text(directory / name, "") for name in names]


def summarize_sources(sources):
    return {source.case: (source.kind, [path.name for path in source.paths]) for source in sources}


def test_directory_expands_to_its_cases(tmp_path):
    create_empty_files(
        tmp_path, "op 1.v2.MP4", "._op 1.mp4", "two/p10.mp4", "two/p2.mp4", "three/1.png", "three/2.png"
    )
    create_empty_files(tmp_path, "videos/four.mkv", "photo.png")
    write_sample_table(tmp_path / "five.csv")
    write_text(tmp_path / "two.csv", "time,phase\n0,1\n1,2\n")
    sources = find_sources([tmp_path, tmp_path / "five.csv"], fps=2)
    assert summarize_sources(sources) == {
        "op 1.v2": ("video", ["op 1.v2.MP4"]),
        "two": ("video", ["p2.mp4", "p10.mp4"]),
        "three": ("frames", ["1.png", "2.png"]),
        "four": ("video", ["four.mkv"]),
        "five": ("table", ["five.csv"]),
    }
    assert [source.case for source in sources if source.rate] == ["three"]
    assert list(summarize_sources(find_sources([tmp_path / "three", tmp_path / "two"]))) == [
        "three",
        "p2",
        "p10",
    ]
    write_text(tmp_path / "cases.csv", "case\ntwo\n")
    assert list(summarize_sources(find_sources([tmp_path / "two"]))) == ["two"]


def test_path_without_a_recording_still_gives_a_source(tmp_path):
    (tmp_path / "empty").mkdir()
    assert list(summarize_sources(find_sources([tmp_path / "absent.mp4", tmp_path / "empty"]))) == [
        "absent",
        "empty",
    ]


@pytest.mark.parametrize("other", ["b/caf\u00e9.mp4", "a/CAF\u00c9.avi", "b/cafe\u0301.mp4"])
def test_two_sources_with_one_name_are_refused(tmp_path, other):
    with pytest.raises(PhaselineError, match="same case name"):
        find_sources(create_empty_files(tmp_path, "a/caf\u00e9.mp4", other))


@pytest.mark.parametrize("sheet", ["case,files\nop,z.mp4;a.mp4\n", "Case;File\nop;z.mp4\nop;a.mp4\n"])
def test_parts_declared_in_cases_csv(tmp_path, sheet):
    create_empty_files(tmp_path, "a.mp4", "z.mp4")
    write_text(tmp_path / "cases.csv", sheet)
    assert summarize_sources(find_sources([tmp_path])) == {"op": ("video", ["z.mp4", "a.mp4"])}


def test_labels_and_rows_find_their_case(tmp_path):
    create_empty_files(tmp_path, "video_01.mp4", "Video_02.mp4", "third/a.mp4", "x.mp4")
    write_text(tmp_path / "annotations/annotations_01.csv", "int_video,start_s,end_s,phase\n1,0,5,A\n")
    write_text(tmp_path / "video_02.mp4-phase.txt", "start_s\tend_s\tphase\n0\t5\ta\n")
    write_text(tmp_path / "third/labels.csv", "start_s,end_s,phase\n0,5,A\n")
    write_text(tmp_path / "label_x.csv", "start_s,end_s,phase\n0,5,A\n")
    sheet = (
        "Our cases\nID;Patient ID;Set;File\n1;p;Test;\nvideo_02.mp4;P;train;\nthird;q;train;\nop;r;;x.mp4\n"
    )
    write_text(tmp_path / "Cases.csv", sheet)
    cases = load_dataset(tmp_path).cases
    assert [(case.name, case.labels["phase"][0].label) for case in cases] == [
        (name, "A") for name in ("op", "third", "video_01", "Video_02")
    ]
    assert [case.name for case in select_training_cases(cases)] == ["op", "third"]


def test_test_case_under_a_misspelt_name_is_not_trained_on(tmp_path):
    write_text(
        write_table_dataset(tmp_path, "alpha", "beta") / "cases.csv", "case,split\nalpha,train\nbetta,test\n"
    )
    with pytest.raises(PhaselineError, match="no row for beta, but one for betta"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "phase,start,end\nA,0,4\nB,4,10\n",
        "phase,start,end\nA,0,20\nB,20,50\n",
        "phase,start,end\nA,0,4000\nB,4000,10000\n",
        "phase,start,end\nA,00:00:00,00:04:00\nB,00:04:00,00:10:00\n",
        "phase,start\nA,0:00\nB,0:04\n",
        "frame,phase\n" + "".join(f"{frame},{'AB'[frame >= 20]}\n" for frame in range(50)),
        "".join(f"{frame},{'AB'[frame >= 20]}\n" for frame in range(50)),
        "image,phase\n" + "".join(f"{second + 1}.png,{'AB'[second >= 4]}\n" for second in range(10)),
    ],
    ids=["seconds", "frames", "ms", "minutes as hours", "starts", "each frame", "no header", "each second"],
)
def test_video_determines_unit_rate_and_end(tmp_path, text):
    write_sample_video(tmp_path / "op.mp4")
    for path in (write_text(tmp_path / "op.csv", text), tmp_path):
        assert list_segments(load_timelines(path)) == [
            ("op", "phase", "A", 0, 4),
            ("op", "phase", "B", 4, 10),
        ]


def test_fps_option_resolves_frames_that_cover_part_of_the_video(tmp_path):
    write_sample_video(tmp_path / "op.mp4")
    path = write_text(tmp_path / "op.csv", "phase,start,end\nA,1,30\n")
    assert list_segments(load_timelines(path, LabelOptions(fps=5))) == [("op", "phase", "A", 0, 6)]


def test_workbook_of_cases_declares_a_directory_of_parts(tmp_path):
    create_empty_files(tmp_path, "op/a.mp4", "op/b.mp4")
    workbook = openpyxl.Workbook()
    for row in (["case"], ["op"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "Cases.xlsx")
    assert summarize_sources(find_sources([tmp_path / "op"])) == {"op": ("video", ["a.mp4", "b.mp4"])}


def test_frames_that_do_not_fit_the_video_ask_for_a_rate(tmp_path):
    write_sample_video(tmp_path / "op.mp4")
    write_text(tmp_path / "op.csv", "frame,phase\n" + "".join(f"{frame},A\n" for frame in range(20)))
    with pytest.raises(PhaselineError, match=r"do not fit .*--fps"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, LabelOptions(fps=2)).cases[0].labels.end == 10


def test_variable_frame_rate_video_gives_no_rate_for_frame_numbers(tmp_path):
    with av.open(tmp_path / "op.mp4", "w") as file:
        stream = file.add_stream("libx264", 5, width=64, height=64)
        for pts, image in zip([*range(30), *range(30, 50, 2)], generate_frames(0, 40), strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = pts
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    write_text(tmp_path / "op.csv", "phase,start_frame,end_frame\nA,0,35\nB,35,40\n")
    with pytest.raises(PhaselineError, match="no constant frame rate"):
        load_dataset(tmp_path)


def test_predictions_carry_their_duration_and_stay_in_seconds(tmp_path):
    out = write_table_dataset(tmp_path, "known") / "out"
    for case, text in {"cases": "cases,phase,A,0,4,0.5\n", "blank": ""}.items():
        write_text(out / f"{case}.csv", "case,level,label,start,end,confidence\n" + text)
        metadata = {"format": "phaseline-prediction", "case": case, "duration": 12.5}
        write_text(
            out / f"{case}.json", json.dumps(metadata | {"phase": [{"label": "X", "start": 0, "end": 1}]})
        )
    create_empty_files(out, "index.html", ".phaseline/receipt")
    timelines = load_timelines(out, LabelOptions(unit="ms"))
    assert list_segments(timelines) == [("cases", "phase", "A", 0, 4)]
    assert [timeline.duration for timeline in timelines.values()] == [12.5, 12.5]
    assert load_timelines(out / "blank.csv")["blank"].duration == 12.5
    assert list(load_timelines(tmp_path)) == ["known"]


def test_unedited_prediction_among_labels_is_not_trained_on(tmp_path):
    write_table_dataset(tmp_path, "known")
    write_output(tmp_path / "op.csv", HEADER + format_two_phases("op"))
    write_text(
        tmp_path / "op.json", json.dumps({"format": "phaseline-prediction", "case": "op", "duration": 10})
    )
    assert "never corrected" in load_dataset(tmp_path).findings[0].message
    assert [case.name for case in load_dataset(tmp_path).cases if case.labels] == ["known"]
    write_text(tmp_path / "op.csv", HEADER + format_two_phases("op", end=9))
    assert [case.name for case in load_dataset(tmp_path).cases if case.labels] == ["known", "op"]
    assert load_dataset(tmp_path).findings == []


def test_two_files_may_agree_but_not_differ(tmp_path):
    write_text(tmp_path / "labels.csv", HEADER + format_two_phases("op"))
    write_text(tmp_path / "copy.csv", HEADER + format_two_phases("op") + "op,step,x,0,1\n")
    assert len(list_segments(load_timelines(tmp_path))) == 3
    write_text(tmp_path / "copy.csv", HEADER + format_two_phases("op", end=9))
    with pytest.raises(PhaselineError, match=r"labels\.csv: .* differently from .*copy\.csv"):
        load_timelines(tmp_path)


def test_a_procedure_gives_spellings_and_overlays(tmp_path):
    levels = '[[levels]]\nname="Phase"\nlabels=["ACCESS"]\n'
    levels += '[[levels]]\nname="away"\nlabels=["Closure"]\noverlay=true'
    write_text(write_table_dataset(tmp_path, "op") / "procedure.toml", levels)
    assert list_segments(load_timelines(tmp_path)) == [
        ("op", "Phase", "ACCESS", 0, 4),
        ("op", "away", "Closure", 4, 10),
    ]
    assert load_dataset(tmp_path).procedure.get_level("away").overlay


def test_skipped_nested_directories_are_reported(tmp_path, capsys):
    create_empty_files(
        tmp_path,
        "2024/03/a.mp4",
        "2025/part1.mp4",
        "2025/part2.mp4",
        "2025/late/d.mp4",
        "e.mxf",
        "notes/x/y.txt",
    )
    assert list(summarize_sources(find_sources([tmp_path]))) == ["2025", "e"]
    stderr = capsys.readouterr().err
    assert "the videos in 2024/03, 2025/late lie too deep" in stderr
    assert "one case in parts: 2025 (2 videos)" in stderr

    write_text(tmp_path / "cases.csv", "case,files\na,2024/03/a.mp4\nd,2025/late/d.mp4\n2025,\n")
    assert list(summarize_sources(find_sources([tmp_path]))) == ["2025", "a", "d", "e"]
    assert capsys.readouterr().err == ""


def test_clips_exported_into_the_data_directory_are_not_a_case(tmp_path):
    create_empty_files(tmp_path, "a.mp4")
    write_output(tmp_path / "clips/a.Cut.1.mp4", b"clip")
    assert list(summarize_sources(find_sources([tmp_path]))) == ["a"]
    assert list(summarize_sources(find_sources([tmp_path / "clips"]))) == ["a.Cut.1"]
