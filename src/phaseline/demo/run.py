"""Generates synthetic operations, trains on some, and predicts and evaluates the others."""

from pathlib import Path

from phaseline.batch.predict import INDEX_PAGE
from phaseline.batch.results import write_results
from phaseline.core.progress import track_progress
from phaseline.core.timeline import Timeline
from phaseline.dataset import find_sources
from phaseline.demo.operations import draw_operation
from phaseline.formats import format_timeline_csv
from phaseline.metrics import Evaluation, score_timelines
from phaseline.rendering.prediction import render_prediction_page
from phaseline.storage.destination import Destination
from phaseline.storage.outputs import stage_output, write_output
from phaseline.training.fit import train

NOTICE = "These operations are synthetic drawings. The scores say nothing about real surgery."
TRAINING_CASE_COUNT, TEST_CASE_COUNT = 8, 3
RECIPE = "default:size=112,precision=bfloat16,epochs=40"


def _generate_cases(directory: Path, seeds: range) -> dict[str, Timeline]:
    timelines = {}
    with track_progress("Drawing", len(seeds)) as advance:
        for seed in seeds:
            case = f"synthetic-{seed + 1:02}"
            with stage_output(directory / f"{case}.mp4") as video_path:
                timelines[case] = draw_operation(video_path, case, seed)
            advance(1)
    write_output(directory / "labels.csv", format_timeline_csv(timelines.values()))
    return timelines


def run_demo(output_directory: Path) -> tuple[Evaluation, Path]:
    """Return the evaluation on the test cases, and the path of the page that shows them."""
    seeds = range(TRAINING_CASE_COUNT + TEST_CASE_COUNT)
    _generate_cases(output_directory / "training", seeds[:TRAINING_CASE_COUNT])
    truth = _generate_cases(output_directory / "unseen", seeds[TRAINING_CASE_COUNT:])
    model = train(output_directory / "training", output_directory / "model", recipe=RECIPE)
    sources = find_sources([output_directory / "unseen" / f"{case}.mp4" for case in truth])
    predictions = [model.predict_source(source) for source in sources]
    for prediction in predictions:
        write_results(Destination(output_directory / "timelines"), prediction, model.bundle)
    timelines = [prediction.timeline for prediction in predictions]
    page_path = output_directory / "timelines" / INDEX_PAGE
    write_output(
        page_path,
        render_prediction_page(timelines, model.procedure, title="Demo", truth=truth, notice=NOTICE),
    )
    return score_timelines(
        {timeline.case: timeline for timeline in timelines}, truth, model.procedure
    ), page_path
