"""CVAT's job, task and project exports."""

import zipfile

import pytest
from support.labels import list_segments, write_sample_video
from support.tool_exports import (
    format_cvat,
    format_cvat_image,
    format_cvat_tag,
    format_cvat_task,
    make_phases,
    read_export,
)

from phaseline.core.errors import PhaselineError
from phaseline.formats import LabelOptions, read_labels


@pytest.fixture
def read_rows(tmp_path):
    def read_xml(tasks, images, fps=10, **options):
        return read_export(tmp_path / "op1.xml", format_cvat(tasks, images), fps=fps, **options)

    return read_xml


def get_phase(frame):
    return "Access" if frame < 50 else "Closure"


def make_images(frames=range(100), offset=0, task_id=None, is_tagged=lambda _: True, name=lambda _: None):
    return [
        format_cvat_image(
            frame + offset, format_cvat_tag(get_phase(frame)) * is_tagged(frame), name(frame), task_id
        )
        for frame in frames
    ]


@pytest.mark.parametrize("tag_interval", [1, 10, 50])
def test_project_frames_are_numbered_through_each_subset(read_rows, tag_interval):
    tasks = [
        format_cvat_task(1, "a.mp4", size=20, step=5, subset="test", stop_frame=99),
        format_cvat_task(2, "untagged.mp4", size=10, start=7, step=2, subset="test"),
        format_cvat_task(3, "b.mp4", subset="test"),
        format_cvat_task(4, "c.mp4", subset="train"),
    ]
    images = [
        image
        for step, offset, task_id in [(5, 0, 1), (1, 127, 3), (1, 0, 4)]
        for image in make_images(
            range(0, 100, step), offset, task_id, lambda frame: frame % tag_interval == 0
        )
    ]
    assert read_rows(tasks, images) == make_phases("a") + make_phases("b") + make_phases("c")


@pytest.mark.parametrize("element", ["task", "job"])
def test_start_frame_keeps_the_videos_times(read_rows, element):
    task = format_cvat_task(size=60, start=20, element=element)
    assert read_rows(task, make_images(range(20, 80))) == [
        ("op1", "phase", "Access", 2, 5),
        *make_phases(end=8)[1:],
    ]


def test_a_job_takes_the_rate_of_its_video(read_rows, tmp_path):
    write_sample_video(tmp_path / "op1.mp4", 10, rate=10)
    task = format_cvat_task(size=20, element="job")
    assert read_rows(task, make_images(range(20)), fps=None) == [("op1", "phase", "Access", 0, 2)]


def test_deleted_frames_are_unlabelled_and_shift_nothing(read_rows):
    images = make_images([*range(40), *range(50, 100)], name=lambda frame: f"{frame + 1:04}.png")
    expected = [("op1", "phase", "Access", 0, 4), make_phases()[1]]
    assert read_rows(format_cvat_task(mode="annotation"), images) == expected


@pytest.mark.parametrize("first_number", [0, 1, 5000])
@pytest.mark.parametrize("is_lexicographic", [False, True])
def test_an_image_task_starts_at_its_first_image(read_rows, first_number, is_lexicographic):
    frames = sorted(range(100), key=(lambda frame: str(frame + first_number)) if is_lexicographic else None)
    images = [
        format_cvat_image(index, format_cvat_tag(get_phase(frame)), f"frame_{frame + first_number}.jpg")
        for index, frame in enumerate(frames)
    ]
    assert read_rows(format_cvat_task(name="op1", mode="annotation"), images) == make_phases()


def test_image_directories_in_one_task_are_cases(read_rows):
    images = make_images(name="a/{:03}.jpg".format) + make_images(offset=100, name="b/{:03}.jpg".format)
    task = format_cvat_task(name="batch", size=200, mode="annotation")
    assert read_rows(task, images) == make_phases("a") + make_phases("b")


def test_a_project_renames_repeated_image_names(read_rows):
    tasks = [format_cvat_task(task_id, name, mode="annotation") for task_id, name in [(1, "a"), (2, "b")]]
    images = make_images(task_id=1, name="{:03}.jpg".format)
    images += make_images(offset=100, task_id=2, name="{:03}_1.jpg".format)
    assert read_rows(tasks, images) == make_phases("a") + make_phases("b")


def test_image_names_that_skip_numbers_need_the_video(read_rows, tmp_path):
    task = format_cvat_task(name="op1", size=10, mode="annotation")
    images = [format_cvat_image(i, format_cvat_tag(get_phase(i * 10)), f"{i * 10}.jpg") for i in range(10)]
    assert read_rows(task, images, fps=1) == make_phases()
    with pytest.raises(PhaselineError, match="skip numbers"):
        read_rows(task, images)
    write_sample_video(tmp_path / "op1.mp4", 10, rate=10)
    assert (
        read_rows(task, images)
        == read_rows(task, images, fps=None)
        == read_rows(task, images, fps=1)
        == make_phases()
    )


@pytest.mark.parametrize(
    "format_tag",
    [
        lambda label: format_cvat_tag("phase", unsure="false", name=label),
        lambda label: format_cvat_tag("Phase", checked="true", comment="fine", which=label),
        lambda label: format_cvat_tag("frame", quality="good", phase=label),
        lambda label: format_cvat_tag("Fase", nome=label),
        lambda label: format_cvat_tag(label, difficulty="easy", step="__undefined__"),
    ],
)
def test_the_attribute_that_holds_the_label_is_found(read_rows, format_tag):
    images = [format_cvat_image(frame, format_tag(get_phase(frame))) for frame in range(100)]
    assert read_rows(format_cvat_task(), images) == make_phases()


def test_attributes_named_like_levels_are_levels(read_rows):
    images = [
        format_cvat_image(
            frame, format_cvat_tag(get_phase(frame), step=get_phase(frame), out_of_body=frame < 10)
        )
        for frame in range(100)
    ]
    expected = [*make_phases(), *make_phases(level="step"), ("op1", "out_of_body", "out_of_body", 0, 1)]
    assert sorted(read_rows(format_cvat_task(), images)) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "outside", "inside"), [("view", "outside", ""), ("in_body", "false", "true")]
)
def test_out_of_body_attributes_are_kept(read_rows, name, outside, inside):
    tags = [
        format_cvat_tag("phase", name=get_phase(i), **{name: outside if i < 10 else inside})
        for i in range(100)
    ]
    segments = read_rows(
        format_cvat_task(), [format_cvat_image(frame, tag) for frame, tag in enumerate(tags)]
    )
    assert segments[:3] == [*make_phases(), ("op1", name, outside, 0, 1)]


def test_ambiguous_attributes_need_a_column_option(read_rows):
    images = [
        format_cvat_image(i, format_cvat_tag("phase", side="left", part=get_phase(i))) for i in range(100)
    ]
    with pytest.raises(PhaselineError, match="'side', 'part'; choose one with --column label=NAME"):
        read_rows(format_cvat_task(), images)
    assert read_rows(format_cvat_task(), images, columns=("label=part",)) == make_phases()


def test_start_tags_are_read_under_an_overlay_on_every_frame(read_rows):
    images = make_images((0, 50)) + [
        format_cvat_image(frame, format_cvat_tag("Smoke")) for frame in range(20, 30)
    ]
    assert read_rows(format_cvat_task(), images) == [*make_phases(), ("op1", "Smoke", "Smoke", 2, 3)]


@pytest.mark.parametrize(
    "body", ["", '<track id="0" label="hook"><box frame="0"/></track>', format_cvat_image(0)]
)
def test_an_export_without_tags_names_the_format_to_choose(read_rows, body):
    with pytest.raises(PhaselineError, match='export as "CVAT for images"'):
        read_rows(format_cvat_task(), [body])


def test_two_tasks_of_one_video_must_not_disagree(read_rows):
    images = make_images(task_id=1) + make_images(range(90), offset=100, task_id=2)
    with pytest.raises(PhaselineError, match="keep one of them"):
        read_rows([format_cvat_task(1), format_cvat_task(2)], images)


def test_frames_outside_their_task_are_rejected(read_rows):
    with pytest.raises(PhaselineError, match="task 1: its frames 0 to 99 lie outside"):
        read_rows(format_cvat_task(size=50), make_images())


def test_the_downloaded_archive_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", format_cvat(format_cvat_task(), make_images()))
    assert list_segments(read_labels(tmp_path / "task.zip", LabelOptions(fps=10))) == make_phases()
