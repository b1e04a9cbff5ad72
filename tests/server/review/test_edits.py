"""The page's edits against a model that holds one label for each second."""

import random

from support.browser import browser  # noqa: F401
from support.labels import write_table_dataset
from support.review import open_review, start_server  # noqa: F401

# ruff: noqa: F811

LENGTH, LEVELS = 30, ("phase", "step")
APPLY_EDITS = """async ([start, steps]) => {
    const edits = await import('./edits.js');
    let levels = new Map(start);
    return steps.map(([name, ...args]) => {
        const result = edits[name](levels, ...args);
        return [...(levels = result.timeline ?? result)];
    });
}"""


def rasterize(segments):
    labels = [None] * LENGTH
    for segment in segments:
        assert segment["start"] < segment["end"]
        for time in range(segment["start"], segment["end"]):
            assert labels[time] is None
            labels[time] = segment["label"]
    return labels


def test_random_edits_match_a_per_second_reference(start_server, open_review, tmp_path):
    rng = random.Random(0)
    labels = {level: [None] * LENGTH for level in (*LEVELS, "status")}
    labels["status"][12:15] = ["missing"] * 3
    steps, expected = [], []
    for _ in range(600):
        level, label = rng.choice(LEVELS), rng.choice(["A", "B", "C", None])
        start, end = sorted(rng.sample(range(LENGTH + 1), 2))
        name = rng.choice(["assignLabel"] * 4 + ["splitSegment", "markUnlabelled"])
        time_range = {"start": start, "end": end}
        steps.append(
            {"assignLabel": [name, level, time_range, label], "splitSegment": [name, level, start]}.get(
                name, [name, time_range]
            )
        )
        for time in (time for time in range(start, end) if labels["status"][time] != "missing"):
            if name == "assignLabel":
                labels[level][time], labels["status"][time] = label, None
            elif name == "markUnlabelled":
                labels["phase"][time], labels["step"][time], labels["status"][time] = None, None, "unlabelled"
        expected.append({level: list(row) for level, row in labels.items()})
    start = [["phase", []], ["step", []], ["status", [{"label": "missing", "start": 12, "end": 15}]]]
    page = open_review(start_server(write_table_dataset(tmp_path, "a")))
    results = page.evaluate(APPLY_EDITS, [start, steps])
    assert [{level: rasterize(segments) for level, segments in result} for result in results] == expected


def test_a_boundary_deletes_a_collapsed_segment_and_stops_at_missing_time(
    start_server,
    open_review,
    tmp_path,
):
    rows = {
        "phase": [("A", 0, 10), ("B", 10, 20)],
        "step": [("a", 0, 10), ("b", 10, 12)],
        "status": [("missing", 25, 30)],
    }
    start = [
        [n, [dict(zip(("label", "start", "end"), s, strict=True)) for s in row]] for n, row in rows.items()
    ]
    moves = [(10, 11), (11, 99), (20, 28), (0, -5)]
    page = open_review(start_server(write_table_dataset(tmp_path, "a")))
    results = page.evaluate(
        APPLY_EDITS, [start, [["moveBoundary", "phase", *move, LENGTH, True] for move in moves]]
    )
    ends = [[[segment["end"] for segment in dict(result)[level]] for level in LEVELS] for result in results]
    assert ends == [
        [[11, 20], [11, 12]],
        [[20], [11, 12]],
        [[25], [11, 12]],
        [[25], [11, 12]],
    ]
