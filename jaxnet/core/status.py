"""How each item of a batch ended."""

import enum
from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import SolveError


class Status(enum.IntEnum):
    """How a run, a problem or a fit ended.

    Results hold these as integers, so `result.status == Status.OK` works under `jit`.
    """

    OK = 0
    NOT_FINITE = 1
    INFEASIBLE = 2
    STEP_LIMIT = 3
    INACCURATE = 4
    DIVERGED = 5
    UNSETTLED = 6
    CROWDED = 7

    @property
    def explanation(self) -> str:
        """What happened and what may help, as the end of a sentence."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Status.OK: "succeeded",
    Status.NOT_FINITE: "was given NaN, an infinity, or times that fall",
    Status.INFEASIBLE: "is infeasible: no combination of the columns gives the right-hand side",
    Status.STEP_LIMIT: "did not finish within the solver's limit on steps; raise that limit",
    Status.INACCURATE: "is too ill-conditioned to certify; use float64 or a looser tolerance",
    Status.DIVERGED: "diverged",
    Status.UNSETTLED: "did not converge: its rates were still moving. Try AugmentedBP",
    Status.CROWDED: "needs more than the six terms per species that it can hold. Try AugmentedBP",
}


def usable(status: Int[Array, "*items"]) -> Bool[Array, "*items"]:
    """Whether an item's answer is right, or near enough to use."""
    return (status == Status.OK) | (status == Status.INACCURATE)


def raise_on_failure(status: Int[Array, "..."], describe: Callable[[int, str], str]) -> None:
    """Raise for the first failed item, in the words of `describe(index, explanation)`.

    Traced calls never raise, because one failed item would take its whole batch with it.
    """
    if is_traced(status):
        return
    codes = np.ravel(np.asarray(status))
    failed = np.flatnonzero(codes)
    if len(failed):
        message = describe(int(failed[0]), Status(codes[failed[0]]).explanation)
        others = f" ({len(failed)} of {len(codes)} failed)" if len(failed) > 1 else ""
        raise SolveError(f"{message}{others}.")
