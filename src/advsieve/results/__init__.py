"""The typed result of a job, and all that is computed from several: pooled seeds, ranks and differences."""

from advsieve.results.collection import Results
from advsieve.results.result import Result

__all__ = ["Result", "Results"]
