"""Which regulators can be recovered."""

from typing import TYPE_CHECKING, Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require, require_count
from jaxnet.core.summary import summary
from jaxnet.nca.identification.probe import probe
from jaxnet.nca.identification.structure import Structure, core, structure
from jaxnet.nca.inputs.conversion import as_pattern
from jaxnet.nca.inputs.pattern import Names, Pattern

if TYPE_CHECKING:
    import pandas as pd


class Verdict(eqx.Module):
    """What data on a pattern can determine, up to one scale factor per regulator.

    H_j is the pattern without regulator j and without its targets.

    Attributes:
        ranks: The structural rank of the whole pattern, and then that of each H_j.
        activities: Whose activity is determined.
        weights: Whose weights all are.
        core: The largest set that is identifiable on the genes which no outsider regulates.
        confounded: [k, j] says that the wiring lets activity k take up any multiple of activity j.
        targets: How many each regulator has.
        samples: The number of samples that this holds for, or None for as many as it takes.
        fixed: Whether the weights are taken as given.
        pattern: None if it was traced.
        unmeasured: The network's edges to genes that the data lack, if there are any.
    """

    ranks: Int[Array, " regulators+1"]
    activities: Bool[Array, " regulators"]
    weights: Bool[Array, " regulators"]
    core: Bool[Array, " regulators"]
    confounded: Bool[Array, "regulators regulators"]
    targets: Int[Array, " regulators"]
    samples: int | None = eqx.field(static=True)
    fixed: bool = eqx.field(static=True)
    pattern: Pattern | None = eqx.field(static=True)
    unmeasured: Pattern | None = eqx.field(static=True)

    @property
    def identifiable(self) -> Bool[Array, ""]:
        """Whether every activity and every weight is determined."""
        return (self.activities & self.weights).all(-1)

    @property
    def regulators(self) -> Names:
        """The names, or None."""
        return self.pattern and self.pattern.regulators

    def table(self) -> "pd.DataFrame":
        """A row per regulator, with the cause and the cure of each undetermined activity."""
        from jaxnet.nca.identification.report import table

        return table(self)

    def report(self, most: int = 20) -> str:
        """The verdict in words, with the causes and cures of this many regulators at most."""
        from jaxnet.nca.identification.report import report

        return report(self, most)

    def __repr__(self) -> str:
        return summary("Verdict", self.activities, 1, self.report)


def identify(pattern: Any, samples: int | None = None, *, fixed: bool = False) -> Verdict:
    """Tell which regulators data on this pattern would determine.

    Args:
        pattern: Genes x regulators, nonzero for an edge: an array, a scipy.sparse matrix or a
            DataFrame. Or a DataFrame of edges, with the columns source and target.
        samples: How many independent samples there will be. The default is enough of them.
        fixed: Take the pattern's values as the true weights.
    """
    require_count(samples, "samples")
    require(not (fixed and samples), "With fixed weights the verdict holds for any samples.")
    pattern = as_pattern(pattern).known() if fixed else as_pattern(pattern)
    wired = structure(pattern)
    return conclude(pattern, wired, *determined(pattern, wired, samples, fixed), samples, fixed)


def determined(
    pattern: Pattern, wired: Structure, samples: int | None, fixed: bool
) -> tuple[Array, Array]:
    """Whose activities and whose weights complete data determine."""
    genes, regulators = pattern.shape
    if fixed:
        found = probe(pattern, np.ones((genes, 3), bool), fixed)
        return found.activities.all(1), found.weights
    enough = regulators if is_traced(wired) else np.count_nonzero(wired.targets)
    if samples is None or samples >= enough:
        return wired.activities, wired.weights
    found = probe(pattern, np.ones((genes, samples), bool), fixed)
    return wired.activities & found.activities.all(1), wired.weights & found.weights


def conclude(
    pattern: Pattern,
    wired: Structure,
    activities: Array,
    weights: Array,
    samples: int | None,
    fixed: bool,
    unmeasured: Pattern | None = None,
) -> Verdict:
    return Verdict(
        wired.ranks,
        activities,
        weights,
        core(pattern, wired.activities & activities),
        wired.confounded & ~activities[:, None] if fixed else wired.confounded,
        wired.targets,
        samples,
        fixed,
        None if is_traced(pattern.values) else pattern,
        unmeasured,
    )
