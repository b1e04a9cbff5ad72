import shutil

import numpy as np
import pytest
from support.labels import (
    HEADER,
    format_two_phases,
    generate_frames,
    write_sample_table,
    write_sample_video,
    write_table_dataset,
    write_text,
)

from phaseline.core.errors import PhaselineError
from phaseline.dataset import (
    check_dataset,
    duplicates,
    load_dataset,
    require_valid_dataset,
    select_training_cases,
)
from phaseline.video import write_video


def list_findings(directory):
    return [(finding.fatal, finding.message) for finding in check_dataset(load_dataset(directory))]


def test_videos_with_one_background_and_duration_are_valid(tmp_path):
    for seed, case in enumerate("abc"):
        write_sample_video(tmp_path / f"{case}.mp4", seed=seed)
    write_text(
        tmp_path / "labels.csv", HEADER + format_two_phases("a", "b") + format_two_phases("c", end=11.5)
    )
    assert list_findings(tmp_path) == []


@pytest.mark.parametrize("copy", ["bytes", "encoded again"])
def test_one_recording_under_two_names_stops_training(tmp_path, copy):
    write_sample_video(tmp_path / "a.mp4")
    if copy == "bytes":
        shutil.copy(tmp_path / "a.mp4", tmp_path / "b.mp4")
    else:
        write_video(tmp_path / "b.mp4", (p.repeat(2, 0).repeat(2, 1) - 9 for p in generate_frames(0, 50)), 5)
    write_text(tmp_path / "labels.csv", HEADER + format_two_phases("a", "b"))
    with pytest.raises(PhaselineError, match=r"a\.mp4: is the same recording as b\.mp4"):
        require_valid_dataset(load_dataset(tmp_path))
    write_text(tmp_path / "cases.csv", "case,patient\na,1\nb,1\n")
    assert require_valid_dataset(load_dataset(tmp_path)) == []


def test_cases_that_cannot_be_used_are_left_out_by_name(tmp_path, capsys):
    write_sample_video(tmp_path / "good.mp4")
    write_text(tmp_path / "empty.mp4", "")
    write_text(tmp_path / "labels.csv", HEADER + format_two_phases("good", "empty", "absent"))
    write_text(tmp_path / "lost-phase.txt", "Frame\tPhase\n0\tAccess\n1\tAccess\n")
    dataset = load_dataset(tmp_path)
    assert sorted(require_valid_dataset(dataset)) == ["absent", "empty", "lost"]
    assert [case.name for case in select_training_cases(dataset.cases)] == ["good"]
    output = capsys.readouterr().err
    assert "empty.mp4" in output and "labels.csv: labels case absent" in output and "lost-phase.txt" in output


@pytest.mark.parametrize(
    ("name", "text", "fatal", "message"),
    [
        ("more.csv", HEADER + "c,step,x,0,20\n", True, "case c run to 0:20, past the end of c.csv at 0:10"),
        ("c.csv", "time,x,z\n0,1,2\n9,1,2\n", True, "c.csv: has other columns than a.csv"),
        ("cases.csv", "case,split\na,train\nb,tset\nc,test\n", True, "'tset'"),
        ("procedure.toml", '[[levels]]\nname="phase"\nlabels=["Access"]', True, "'Closure' is no phase"),
        ("d.csv", "time,x,y\n0,1,2\n9,1,2\n", False, "no labels for d.csv"),
        ("c.csv", "time,x,y\n0,1,2\n60,1,2\n", False, "the last 1:50 of case c is unlabelled"),
        ("notes.txt", "Ask about the scope.", False, "notes.txt: no time and label columns"),
        ("cases.csv", "case,split,patient\na,train,1\nb,test,1\nc,train,2\n", False, "one patient"),
    ],
)
def test_finding_has_the_expected_severity(tmp_path, name, text, fatal, message):
    write_text(write_table_dataset(tmp_path, *"abc") / name, text)
    assert {is_fatal for is_fatal, output in list_findings(tmp_path) if message in output} == {fatal}


def test_rare_and_misspelt_labels_are_reported(tmp_path):
    last_labels = {
        "a": "Closure",
        "b": "closure",
        "c": "Clousre",
        "d": "Drain A",
        "e": "Drain A",
        "f": "Drain B",
    }
    for seed, case in enumerate(last_labels):
        write_sample_table(tmp_path / f"{case}.csv", seed=seed)
    labels = "".join(
        format_two_phases(case).replace("Closure", last_label) for case, last_label in last_labels.items()
    )
    write_text(tmp_path / "labels.csv", HEADER + labels)
    splits = "".join(f"{case},{'test' if case in 'de' else 'train'}\n" for case in last_labels)
    write_text(tmp_path / "cases.csv", "case,split\n" + splits)
    output = "\n".join(message for _, message in list_findings(tmp_path))
    assert "'closure' is read as 'Closure'" in output
    assert "'Clousre' (c) is spelled nearly like 'Closure'" in output and output.count("nearly") == 1
    assert "'Drain B' is found in only one case, f" in output
    assert "'Drain A' is found only in the test split" in output


def test_videos_in_train_and_test_directories_are_explained(tmp_path):
    for seed, name in enumerate(["train/a", "train/b", "test/old/c"]):
        write_sample_video(tmp_path / f"{name}.mp4", seed=seed)
    write_text(tmp_path / "labels.csv", HEADER + format_two_phases("a", "b"))
    output = "\n".join(message for _, message in list_findings(tmp_path))
    assert "train: its 2 videos may be separate cases or the parts of one" in output
    assert "the videos in test/old lie too deep" in output
    write_text(tmp_path / "cases.csv", "case,files\na,train/a.mp4\nb,train/b.mp4\n")
    assert [case.name for case in select_training_cases(load_dataset(tmp_path).cases)] == ["a", "b"]


def test_times_of_day_are_suspected(tmp_path):
    write_sample_video(tmp_path / "a.mp4")
    write_text(tmp_path / "a.csv", "Phase,Start (s),End (s)\nAccess,33302,33311\n")
    ((fatal, output),) = list_findings(tmp_path)
    assert fatal and "times of day" in output


@pytest.mark.parametrize("shared_weight", [0, 1.5])
def test_duplicate_search_verifies_a_linear_number_of_pairs(tmp_path, monkeypatch, shared_weight):
    """With `shared_weight`, all videos are similar enough to be candidates of each other."""
    case_count, vecdot, verified_pairs = 100, np.vecdot, []
    content = write_sample_video(tmp_path / "0.mp4", seconds=1).read_bytes()
    for index in range(case_count):
        (tmp_path / f"{index}.mp4").write_bytes(content + bytes(8 * index))
    write_text(tmp_path / "labels.csv", HEADER + "".join(f"{i},phase,A,0,1\n" for i in range(case_count)))

    def compute_signature(source, duration, frame_count):
        seeds = (int(source.case) % (case_count - 1), case_count)
        unique, shared = (np.random.default_rng(seed).normal(size=(frame_count - 1, 256)) for seed in seeds)
        signature = unique + shared_weight * shared
        return signature / np.linalg.norm(signature, axis=1, keepdims=True)

    monkeypatch.setattr(duplicates, "_compute_signature", compute_signature)
    monkeypatch.setattr(np, "vecdot", lambda *pair: verified_pairs.append(1) or vecdot(*pair))
    ((_, message),) = list_findings(tmp_path)
    assert "0.mp4: is the same recording as 99.mp4;" in message
    assert 0 < len(verified_pairs) <= 17 * case_count
