"""A verdict in words: why an activity is undetermined, and what would cure it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jaxnet.core.errors import counted, require_single, shortlist
from jaxnet.nca.inputs.pattern import Pattern, name_of

_NAMED = 4


def table(verdict: Any) -> pd.DataFrame:
    require_single(verdict.ranks.ndim == 1, "verdicts")
    count = len(verdict.activities)
    causes, cures = np.full((2, count), "", object)
    for regulator, cause, cure in _diagnoses(verdict, np.flatnonzero(~verdict.activities)):
        causes[regulator], cures[regulator] = cause, cure
    flags = {"activity": verdict.activities, "weights": verdict.weights, "core": verdict.core}
    columns = {"targets": verdict.targets, **flags, "cause": causes, "cure": cures}
    index = pd.Index(verdict.regulators or range(count), name="regulator")
    return pd.DataFrame({name: np.asarray(column) for name, column in columns.items()}, index)


def report(verdict: Any, most: int) -> str:
    require_single(verdict.ranks.ndim == 1, "verdicts")
    count, targets = len(verdict.activities), np.asarray(verdict.targets)
    given = " with these weights" if verdict.fixed else ""
    if verdict.samples and not verdict.fixed:
        given = f" from {counted(verdict.samples, 'sample')}"
    lines = [
        f"The network is {'' if verdict.identifiable else 'not '}identifiable{given}.",
        f"  Structural rank:        {verdict.ranks[0]:,} of {count:,}",
        f"  Activities determined:  {verdict.activities.sum():,} of {count:,}",
        f"  Weights determined:     {verdict.weights.sum():,} of {count:,}",
        f"  Core:                   {verdict.core.sum():,} of {count:,}",
    ]
    spellings = Counter(name.lower() for name in verdict.regulators or ())
    if alike := [name for name in verdict.regulators or () if spellings[name.lower()] > 1]:
        lines.append(f"Counted apart, though they differ only in case: {shortlist(alike)}.")
    lost = np.flatnonzero(~verdict.activities)
    shown = lost[np.argsort(-targets[lost], kind="stable")][:most]
    if len(shown):
        which = f", the {most} largest of {len(lost):,}" if len(lost) > most else ""
        lines += ["", f"Undetermined activities{which}:"]
    for regulator, cause, cure in _diagnoses(verdict, shown):
        name = name_of(verdict.regulators, regulator)
        lines += [
            f"  {name} ({counted(targets[regulator], 'target')}): {cause}.",
            f"    Cure: {cure}.",
        ]
    return "\n".join(lines)


def _diagnoses(verdict: Any, regulators: np.ndarray) -> Iterator[tuple[int, str, str]]:
    """The cause and the cure for each of these regulators."""
    confounded, lost = np.asarray(verdict.confounded), ~np.asarray(verdict.activities)
    wiring, unmeasured = (_incidence(p, len(lost)) for p in (verdict.pattern, verdict.unmeasured))

    def names(mask: np.ndarray, labels: Any = verdict.regulators) -> str:
        return shortlist([name_of(labels, i) for i in np.flatnonzero(mask)], _NAMED)

    for regulator in regulators:
        others = np.arange(len(lost)) != regulator
        partners = confounded[regulator]
        sharing = others & (wiring[:, [regulator]].T @ wiring).toarray()[0].astype(bool)
        cure, barred = "a target that it alone regulates", others
        if not verdict.targets[regulator]:
            cause = "has no target" + " of known sign" * verdict.fixed
            cause += " in the data" * bool(unmeasured[:, [regulator]].nnz)
        elif verdict.fixed:
            cause = "its weights are a mixture of other regulators'"
            cause += f", such as {names(sharing & lost)}" * bool((sharing & lost).any())
        elif not partners.any():
            cause = "the wiring would do, but the measurements are too few"
            cure = f"more independent samples, or {cure}"
        elif partners[others].all() and (sharing & lost).any():
            cause = f"confounded with {names(sharing & lost)}, with too few targets among them"
        else:
            cause = f"confounded with {names(partners)}"
            cure = f"a target free of {names(partners) if partners.sum() == 1 else 'those'}"
            cure += " and of other undetermined regulators" * bool(
                (others & lost & ~partners).any()
            )
            barred = others & (partners | lost)
        helpful = (unmeasured[:, [regulator]].toarray()[:, 0] > 0) & (unmeasured @ barred == 0)
        if helpful.any():
            genes = names(helpful, verdict.unmeasured.genes)
            cure = f"measure any one of {genes}" if helpful.sum() > 1 else f"measure {genes}"
        yield int(regulator), cause, cure


def _incidence(pattern: Pattern | None, regulators: int) -> Any:
    if pattern is None:
        return scipy.sparse.csc_array((1, regulators))
    edges = np.ones(len(pattern.rows)), (pattern.rows, pattern.columns)
    return scipy.sparse.csc_array(edges, pattern.shape)
