import shutil

import pytest
from support.exports import write_labels
from support.video import encode_video

pytestmark = pytest.mark.usefixtures("fake_out_of_body_network")


@pytest.fixture
def data(tmp_path):
    (directory := tmp_path / "data").mkdir()
    for case in ("a", "b"):
        encode_video(directory / f"{case}.mp4", 3, 2)
    rows = [("phase", "Cut", 0, 1), ("phase", "../x", 1, 2), ("phase", "Cut", 2, 3), ("step", "../x", 0, 3)]
    write_labels(directory / "labels.csv", *((case, *row) for case in ("a", "b") for row in rows))
    return directory


def list_exported_files(directory):
    return sorted(path.name for path in directory.iterdir() if path.suffix in (".mp4", ".vtt"))


def test_all_exports_stay_in_the_output_directory(cli, data, tmp_path):
    out = tmp_path / "out"
    arguments = "--clips cut --clips ../x --chapters --subtitles --level phase --case A"
    result = cli("export", data, "--out", out, *arguments.split())
    assert result.status == 0
    assert list_exported_files(out) == ["a.Cut.1.mp4", "a.Cut.2.mp4", "a.mp4", "a.phase.vtt", "a.x.1.mp4"]
    assert f"{out / 'a.Cut.2.mp4'}  0:02 to 0:03" in result.out
    assert "not anonymisation" in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "say what to export"),
        ("--clips Sew", "has no label 'Sew'; it has Cut, ../x"),
        ("--clips ../x", "choose with --level"),
        ("--chapters --blank face", "has no label 'face'"),
        ("--chapters --case c", "has no case 'c'"),
        ("--chapters --container avi", "mp4, mkv"),
        ("--chapters --data nowhere", "no such directory"),
    ],
)
def test_bad_arguments_write_nothing(cli, data, tmp_path, arguments, cause):
    result = cli("export", data, "--out", tmp_path / "out", *arguments.split())
    assert (result.status, cause in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_user_files_are_not_overwritten(cli, data, tmp_path):
    assert "holds the recordings" in cli("export", data, "--out", data, "--chapters").err
    (user_file := tmp_path / "b.mp4").write_text("mine")
    result = cli("export", data, "--out", tmp_path, "--chapters")
    assert (result.status, user_file.read_text(), list_exported_files(tmp_path)) == (2, "mine", ["b.mp4"])


def test_a_second_run_leaves_no_clip_of_the_old_labels(cli, data, tmp_path):
    cli("export", data, "--out", tmp_path, "--clips", "Cut")
    (tmp_path / "b.Cut.2.mp4").write_text("edited")
    write_labels(data / "labels.csv", ("a", "phase", "Cut", 0, 1), ("b", "phase", "Cut", 0, 1))
    assert cli("export", data, "--out", tmp_path, "--clips", "Cut").status == 0
    assert list_exported_files(tmp_path) == ["a.Cut.1.mp4", "b.Cut.1.mp4", "b.Cut.2.mp4"]


def test_wrong_or_missing_recording_fails_only_that_case(cli, data, tmp_path):
    rows = [("a", "phase", "Cut", 0, 1), ("b", "phase", "Cut", 0, 60), ("c", "phase", "Cut", 0, 1)]
    labels = write_labels(tmp_path / "in" / "labels.csv", *rows)
    result = cli("export", labels, "--data", data, "--out", tmp_path, "--clips", "Cut")
    assert (result.status, list_exported_files(tmp_path)) == (1, ["a.Cut.1.mp4"])
    assert "do not belong together" in result.err
    assert "no recording of c" in result.err


def test_unreadable_out_of_body_labels_block_video_export(cli, data, tmp_path):
    timelines = shutil.move(data / "labels.csv", tmp_path)
    (data / "notes.txt").write_text("Nothing but a remark.")
    arguments = ("export", timelines, "--data", data, "--clips", "Cut", "--case", "a", "--out")
    assert cli(*arguments, tmp_path / "first").status == 0
    write_labels(data / "private.csv", ("a", "out_of_body", "out_of_body", 0.5, 0.2))
    result = cli(*arguments, tmp_path / "out")
    assert (result.status, "private.csv" in result.err, (tmp_path / "out").exists()) == (2, True, False)
    assert cli(*arguments, tmp_path / "out", "--keep-out-of-body").status == 0


def test_case_option_accepts_a_file_name(cli, data, tmp_path):
    assert cli("export", data, "--subtitles", "--case", "b.mp4", "--out", tmp_path / "out").status == 0
    assert list_exported_files(tmp_path / "out") == ["b.phase.vtt", "b.step.vtt"]
