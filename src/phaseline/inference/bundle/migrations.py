"""Migrates a verified config.json, as plain JSON values, to the current format."""

import json
import re
from typing import Any

from pydantic_core import to_json

from phaseline.storage.files import compute_digest

type Values = dict[str, Any]


def compute_config_digest(values: Values) -> str:
    return compute_digest(json.dumps(values, sort_keys=True))


def _rename(values: Values, **new_keys: str) -> Values:
    return {new_keys.get(key, key): value for key, value in values.items()}


def _migrate_chain(chain: Values) -> Values:
    states = [
        _rename(
            state,
            log_cells="log_duration_mean",
            spread="log_duration_std",
            cells="step_count",
            starts="start_count",
            ends="end_count",
            cells_after="median_steps_after",
            followers="successor_counts",
        )
        for state in chain["states"]
    ]
    return _rename(
        chain | {"states": states}, usual_segment="median_segment_steps", usual_case="mean_case_steps"
    )


def _migrate_route(route: Values) -> Values:
    config = _rename(route["config"], forecast="remaining_time")
    if (decoder := config["decoder"])["kind"] == "hsmm":
        decoder = decoder | {"chains": list(map(_migrate_chain, decoder["chains"]))}
        config["decoder"] = _rename(decoder, weight="score_weight", reluctance="switch_penalty")
    if forecast := config["remaining_time"]:
        forecast = forecast | {"chain": _migrate_chain(forecast["chain"])}
        config["remaining_time"] = _rename(
            forecast, weight="score_weight", lines="coefficients", onward="next_labels"
        )
    pipeline = _rename(route, novelty_limits="ood_thresholds", int8_answer="int8_reference")
    if limits := route["novelty_limits"]:
        pipeline["ood_thresholds"] = {"kind": "embedding"} | _rename(
            limits,
            stretch="segment_distance",
            most="recording_distance",
            doubt="shift_distance",
            change="residual_variance",
        )
    files = {re.sub(r"-[0-9a-f]{32}", "", name).replace("familiar", "ood"): name for name in route["files"]}
    return pipeline | {"config": config, "files": files}


def _migrate_from_1(values: Values) -> Values:
    """Both digests are computed as format 1 did, from its own fields."""
    values = dict(values)
    routes, written_by = values.pop("routes"), values.pop("written_by")
    pipelines = list(map(_migrate_route, routes))
    without_graphs = [
        route | {"files": [name for name in route["files"] if name.endswith(".safetensors")]}
        for route in routes
    ]
    journal_parts = (
        to_json(route["config"]).decode() + pipeline["files"]["temporal.safetensors"].split(".")[0][-32:]
        for route, pipeline in zip(routes, pipelines, strict=True)
    )
    digests = {
        "model": compute_config_digest(values | {"routes": without_graphs}),
        "journal": compute_digest(*journal_parts),
    }
    return values | {
        "format": 2,
        "written_by": written_by,
        "pipelines": pipelines,
        "training_sources": None,
        "digests": digests,
    }


_MIGRATIONS = {1: _migrate_from_1}


def migrate_config(values: Values) -> Values:
    while migration := _MIGRATIONS.get(values["format"]):
        values = migration(values)
    return values
