"""Write docs/api.md from the public names, their signatures and their docstrings."""

import inspect
import operator
from pathlib import Path

import jaxnet as jn

PAGE = Path(__file__).parents[1] / "docs" / "api.md"

INTRODUCTION = """\
# API

After `import jaxnet as jn`, put `jn.` before each name. `help` explains the arguments of a call,
and the attributes of a result. Each heading leads to its page in the manual.

<!-- Written by scripts/api_page.py. Edit the docstrings, and run that. -->
"""

# Each section has its page in the manual, what you call, and what you only get back.
BASIC = {
    "Reconstruction": (
        "reference/reconstruct.md",
        "reconstruct Trajectories Prior TrajectoryFit StepRegression AugmentedBP Correlation score",
        "Fit TrajectoryResult FittedReaction StepResult AugmentedResult Scores Curve",
    ),
    "Trajectories and links in files": (
        "your-data.md",
        "io.read_trajectories io.read_prior io.read_regulators io.link_table io.write_links "
        "io.write_graphml io.write_sif io.save_fit io.load_fit",
        "io.TableTrajectories",
    ),
    "Networks and simulation": (
        "reference/simulation.md",
        "ReactionNetwork mass_action michaelis_menten hill simulate add_noise egfr egfr_data "
        "io.read_sbml io.write_sbml",
        "Simulation",
    ),
    "Network Component Analysis": (
        "nca.md",
        "nca.identify nca.fit io.read_network io.read_expression io.write_verdict "
        "io.write_factorization",
        "nca.Verdict nca.Factorization",
    ),
    "Calibration and design": ("calibration.md", "calibrate design_runs", "Calibration Design"),
    "Studies": ("studies.md", "Study run_study load_study", "StudyResults Trial Progress"),
    "Figures": (
        "reference/exports.md#figures",
        "plot.network plot.trajectories plot.curves plot.coefficients plot.overview "
        "plot.activities plot.parts plot.study plot.save",
        "",
    ),
    "Failures": (
        "reference/reconstruct.md#batches",
        "",
        "Status JaxnetError InputError SolveError MissingExtraError",
    ),
}
ADVANCED = {
    "Gradients": ("gradients.md", "smooth_scores", ""),
    "Terms and thresholds": (
        "reference/augmented.md#terms",
        "Term Reaction Dictionary Monomials Hyperbolic PowerLaws OwnTerms FixedK RuleE "
        "WaveletMaxima",
        "DEFAULT_BLOCKS Method",
    ),
    "Solvers": ("reference/basis-pursuit.md", "basis_pursuit ADMMSimplex Integrator", "Solution"),
    "Files for scoring": (
        "reference/tables.md#links-and-truth",
        "Ranking io.read_links io.read_truth io.write_truth io.write_trajectories "
        "io.require_writable",
        "",
    ),
    "NCA: patterns, parts and ranks": (
        "nca.md#parts",
        "nca.as_pattern nca.decompose nca.fit_parts nca.ranks nca.binary_rank nca.liao_conditions",
        "nca.Pattern nca.Decomposition nca.Part nca.Recombined nca.Conditions",
    ),
    "NCA: the paper's algorithms": (
        "papers/nca.md",
        "nca.ordered.induced nca.ordered.reduce nca.ordered.order nca.ordered.matching "
        "nca.ordered.compatible nca.ordered.decompose",
        "nca.ordered.Groups",
    ),
}


def page() -> str:
    parts = [INTRODUCTION]
    for level, sections in ("Basic", BASIC), ("Advanced", ADVANCED):
        parts.append(f"## {level}\n")
        for title, (manual, calls, results) in sections.items():
            rows = [_row(name, _signature(name)) for name in calls.split()]
            rows += [_row(name) for name in results.split()]
            parts += [
                f"### [{title}]({manual})\n",
                "| Name | Purpose |\n|---|---|\n" + "".join(rows),
            ]
    return "\n".join(parts)


def _row(name: str, signature: str = "") -> str:
    value = operator.attrgetter(name)(jn)
    if isinstance(value, tuple):
        purpose = ", ".join(f"`{item}`" for item in value)
    else:
        assert value.__doc__, f"{name} has no docstring."
        purpose = " ".join(inspect.cleandoc(value.__doc__).split("\n\n")[0].split())
    cells = f"**`{name}`**" + (f"`{signature}`" if signature else ""), purpose
    return "| {} | {} |\n".format(*(cell.replace("|", r"\|") for cell in cells))


def _signature(name: str) -> str:
    parameters = inspect.signature(operator.attrgetter(name)(jn)).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    text = str(inspect.Signature(bare))
    return text.replace(str(jn.DEFAULT_BLOCKS), "DEFAULT_BLOCKS").replace("<factory>", "...")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
