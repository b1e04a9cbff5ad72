"""Pickles callables and results between the processes of one run. No pickle is read from a file."""

import copyreg
import io
import pickle
from collections.abc import Callable
from typing import Any

from phaseline.features.recordings import EncodingConfig, FrameAugmentation
from phaseline.inference.model import Model
from phaseline.runtime.backends import create_encoder_runner
from phaseline.runtime.networks import StoredEncoder
from phaseline.storage.files import Blob


def _restore_encoding(
    encoder: StoredEncoder, causal: bool, change: FrameAugmentation | None
) -> EncodingConfig:
    return EncodingConfig(encoder, create_encoder_runner(encoder), causal, change)


# Memory maps and compiled graphs are sent as plain data; each worker compiles for its hardware.
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    Blob: lambda blob: (Blob, (bytes(blob.data),)),
    Model: lambda model: (Model, (model.bundle,)),
    EncodingConfig: lambda encoding: (
        _restore_encoding,
        (encoding.encoder, encoding.causal, encoding.augmentation),
    ),
}


def serialize(value: object) -> bytes:
    """Pickle `value`. Ray's serializer is not used, because it returns read-only arrays."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | _REDUCERS
    pickler.dump(value)
    return buffer.getvalue()


deserialize = pickle.loads
