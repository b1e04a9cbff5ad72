"""The prediction of a batch's cases, in this process or in a worker."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from phaseline.batch.sources import BatchCase
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.executor import Failure
from phaseline.features.extractors import prefetch_samples
from phaseline.inference.model import Model, Prediction
from phaseline.inference.sampling import plan_first_pass
from phaseline.runtime.backends import uses_torch

_PREFETCH_CASES = 8


@dataclass(frozen=True)
class PredictionTask:
    model: Model
    whole: bool | None

    def __call__(self, cases: Sequence[BatchCase]) -> Iterator[Prediction | Failure]:
        for index, case in enumerate(cases):
            if index % _PREFETCH_CASES == 0 and len(cases) > 1 and uses_torch():
                self._prefetch_features(cases[index : index + _PREFETCH_CASES])
            yield self._predict_case(case)

    def _predict_case(self, case: BatchCase) -> Prediction | Failure:
        try:
            with case.open_source() as source:
                return self.model.predict_source(source, self.whole)
        except (PhaselineError, OSError) as error:
            return Failure(describe_error(error))
        except Exception as error:  # An unexpected library error must fail only this case.
            return Failure(f"{case}: unexpected {type(error).__name__}: {describe_error(error)}")

    def _prefetch_features(self, cases: Sequence[BatchCase]) -> None:
        """Fill a GPU's batches from several cases. Errors are reported when each case is predicted."""
        for pipeline in self.model.pipelines:
            # PyTorch raises RuntimeError, for example when the GPU is out of memory.
            with ExitStack() as stack, suppress(PhaselineError, OSError, RuntimeError, ValueError):
                videos = [s for case in cases for s in case.sources if s.kind != "table" and pipeline.encoder]
                extractors = [stack.enter_context(pipeline.open_source(video)) for video in videos]
                prefetch_samples([(video, plan_first_pass(pipeline, video)) for video in extractors])
