"""The schema of config.json. A change to it, or to a class that it nests, needs a migration."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from phaseline.core.limits import MAX_RATE
from phaseline.core.procedure import Procedure
from phaseline.core.settings.base import Settings
from phaseline.core.settings.encoder import EncoderSettings, EncoderSpec
from phaseline.core.settings.temporal import TemporalSpec
from phaseline.decoders import DECODERS
from phaseline.decoders.hsmm.remaining_time import RemainingTimeParameters
from phaseline.features.inputs import InputSpec
from phaseline.postprocessing.ood import EmbeddingThresholds
from phaseline.postprocessing.segments import Calibration
from phaseline.postprocessing.table_ood import TableThresholds
from phaseline.storage.identity import SourceIdentity

FORMAT = 2


def _validate_decoder(value: Any) -> Settings:
    if isinstance(value, Settings):
        return value
    if (kind := value.get("kind")) not in DECODERS:
        raise ValueError(f"this Phaseline has no decoder {kind!r}")
    return DECODERS[kind].parameters.model_validate(value)


class PipelineConfig(Settings):
    """The fitted settings of the pipeline for one group of levels."""

    levels: tuple[str, ...] = Field(min_length=1)
    rate: float = Field(gt=0, le=MAX_RATE)
    input: InputSpec
    decoder: Annotated[Any, BeforeValidator(_validate_decoder)]
    calibration: dict[str, Calibration] = Field(default_factory=dict)
    stride: int = Field(1, ge=1)  # Time steps between samples in the first inference pass.
    excerpts: bool = False  # Whether the temporal model can run without whole-operation assumptions.
    remaining_time: RemainingTimeParameters | None = None  # Only in a causal model.


class StoredPipeline(Settings):
    config: PipelineConfig
    temporal: TemporalSpec
    encoder: EncoderSettings | None
    preprocessing: EncoderSpec | None
    ood_thresholds: Annotated[EmbeddingThresholds | TableThresholds, Field(discriminator="kind")] | None
    int8_reference: tuple[float, ...] | None  # The int8 encoder's output for the test image.
    files: dict[str, str]  # File names by role, such as "temporal.xml".


class Digests(Settings):
    """Stored, so that results and live journals still match a model after its config is migrated."""

    model: str
    journal: str


class ModelConfig(Settings):
    format: Literal[2] = 2
    written_by: str
    recipe: str
    causal: bool
    procedure: Procedure
    pipelines: tuple[StoredPipeline, ...]
    training_sources: tuple[SourceIdentity, ...] | None  # None if they were not recorded.
    digests: Digests | None
