"""Selects the lowest precision at which an encoder agrees with float32 on the training frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from phaseline.core.errors import describe_error
from phaseline.core.progress import log_message
from phaseline.core.settings.encoder import Precision
from phaseline.core.source import Source
from phaseline.features.motion import THUMBNAIL_SIZE
from phaseline.features.recordings import EncodingConfig, RecordingFeatures
from phaseline.runtime.backends import create_encoder_runner
from phaseline.runtime.cpu import CpuEncoderRunner, create_test_card
from phaseline.runtime.graph import has_bfloat16
from phaseline.runtime.graph_cache import get_cached_graph
from phaseline.runtime.interfaces import EncoderRunner, Float32Array
from phaseline.runtime.networks import StoredEncoder
from phaseline.runtime.quantization import quantize_graph
from phaseline.storage.files import Blob, compute_digest

_MAX_RELATIVE_ERROR = 0.4  # Relative to the features' variation between frames.
# The fraction of leading layers that stay unquantized. They are the most sensitive.
_INT8_VARIANTS = {"int8": 0.0, "partial int8": 0.2}
_CASE_COUNT, _FRAME_COUNT, _CLIP_COUNT = 4, 24, 4


def _with_precision(encoder: StoredEncoder, precision: Precision) -> StoredEncoder:
    return replace(encoder, settings=encoder.settings.model_copy(update={"precision": precision}))


def _generate_candidates(encoder: StoredEncoder) -> Iterator[tuple[str, StoredEncoder]]:
    """Named variants of `encoder`, from the fastest to the slowest."""
    size, precision = encoder.spec.size, encoder.settings.precision
    # Clip networks gain their speed by sharing work between clips, and calibrating one takes minutes.
    for name, fraction in _INT8_VARIANTS.items() if precision == "int8" and not encoder.spec.clip else ():
        try:
            build_model = partial(quantize_graph, encoder.graph, size, fraction)
            quantized = replace(
                encoder, int8=get_cached_graph(compute_digest(encoder.graph.digest, name), build_model)
            )
            reference_output = next(CpuEncoderRunner(quantized).map([create_test_card(size)]))
        except Warning:
            raise
        except Exception as error:  # NNCF rejects some graphs, with undocumented exception types.
            log_message(f"{encoder.spec.name} cannot run in {name} ({describe_error(error)[:200]})")
        else:
            yield name, replace(quantized, int8_reference=Blob(reference_output.tobytes()))
    if precision != "float16" and has_bfloat16():
        yield "bfloat16", _with_precision(encoder, "bfloat16")
    yield "float16", _with_precision(encoder, "float16")


def _extract_sample_features(
    encoder: StoredEncoder, runner: EncoderRunner, sources: Sequence[Source], causal: bool
) -> Float32Array:
    encoding, rows = EncodingConfig(encoder, runner, causal), []
    sample_count = (_CLIP_COUNT if encoder.spec.clip else _FRAME_COUNT) // len(sources)
    for source in sources:
        with RecordingFeatures(source, encoding) as features:
            # Jittered, since evenly spaced samples of periodic footage could all be one frame.
            period = features.duration / sample_count
            times = period * (np.arange(sample_count) + np.random.default_rng(0).random(sample_count))
            rows.append(
                features.read_samples(features.plan_samples(times, 0.25 * period)).values[:, :-THUMBNAIL_SIZE]
            )
    return np.concatenate(rows)


def choose_precision(
    encoder: StoredEncoder, sources: Sequence[Source], causal: bool
) -> tuple[StoredEncoder, str]:
    """The encoder to store, and a description of the measured errors.

    A candidate must agree on the CPU back end, where the model may be deployed, and on the active back end.
    """
    reference, error_summaries = _with_precision(encoder, "float32"), []
    if encoder.settings.precision == "float32":
        return reference, "float32"
    sources = sources[:: max(1, len(sources) // _CASE_COUNT)][:_CASE_COUNT]
    expected = _extract_sample_features(reference, CpuEncoderRunner(reference), sources, causal)
    variation = np.linalg.norm(expected - expected.mean(0)) + 1e-12
    for name, candidate in _generate_candidates(encoder):
        errors = []
        runners = {
            runner.arithmetic: runner
            for runner in (CpuEncoderRunner(candidate), create_encoder_runner(candidate))
        }
        for arithmetic, runner in runners.items():
            if not arithmetic.startswith("float32"):
                actual = _extract_sample_features(candidate, runner, sources, causal)
                errors.append(np.linalg.norm(actual - expected) / variation)
                error_summaries.append(
                    f"{name if arithmetic == 'int8' else arithmetic} is {errors[-1]:.0%} off float32"
                )
        if errors and np.max(errors) <= _MAX_RELATIVE_ERROR:
            return candidate, f"{name} ({', '.join(dict.fromkeys(error_summaries))})"
    return reference, "float32" + (
        f" ({', '.join(dict.fromkeys(error_summaries))})" if error_summaries else ""
    )
