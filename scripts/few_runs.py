"""How few runs, and how small a range of starts, still give the EGFR network?

It can be stopped at any time: running it again resumes. See docs/benchmarks/few-runs.md.
"""

import argparse
import dataclasses
from pathlib import Path

from reporting import header, row

import jaxnet as jn


def studies(seed: int, repeats: int) -> dict[str, jn.Study]:
    methods = [jn.AugmentedBP(), jn.TrajectoryFit()]
    base = jn.Study(seed=seed, repeats=repeats, method=methods, noise=0.15, dtype="float32")
    changes = {
        # About 20 nM, so that the runs grow alike.
        "spread": {"runs": [3, 6, 12, 25, 50], "spread": [1, 0.5, 0.25, 0.1]},
        # From 0, so that the runs differ as much, but reactions between two species slow down.
        "starts": {"runs": 25, "starts": [(0, high) for high in (0.4, 4, 400)]},
        # Whether it is the noise that hides the network from runs that are alike.
        "noise": {"runs": 25, "spread": 0.1, "noise": [0.01, 0.05]},
    }
    return {name: dataclasses.replace(base, **own) for name, own in changes.items()}


def report(results: jn.StudyResults, across: str) -> None:
    down = [axis for axis in results.varied if axis != across]
    aupr, precision, tpr = (results.summary(name) for name in ("aupr", "precision", "tpr"))
    aupr["text"] = [
        f"{mean:.2f} ± {(high - low) / 2:.2f}" + f" ({failed})" * (failed > 0)
        for mean, low, high, failed in aupr[["mean", "low", "high", "failed"]].itertuples(False)
    ]
    tpr["text"] = [f"{a:.2f}, {b:.2f}" for a, b in zip(tpr["mean"], precision["mean"], strict=True)]
    for title, cells in ("AUPR (failed)", aupr), ("Called links: TPR, precision", tpr):
        print(f"\n{title}, by {across}")
        header(*down, *cells[across].unique())
        for labels, line in cells.groupby(down, sort=False):
            row(*labels, *line["text"].str.replace("nan", "-"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("few-runs-results"))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--scheduler", help="the address of a Dask cluster")
    options = parser.parse_args()
    for name, study in studies(options.seed, options.repeats).items():
        results = jn.run_study(study, options.out / name, client=options.scheduler)
        report(results, name)
        print(f"\nFailures: {results.failures}")
        if name == "spread":
            figure = jn.plot.study(results, x="runs", lines="spread")
            jn.plot.save(figure, options.out / "few-runs.png")


if __name__ == "__main__":
    main()
