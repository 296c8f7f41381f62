"""The study command."""

import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.display import show_summary
from jaxnet.cli.options import Dtype, MethodName, NoiseKind, Seed
from jaxnet.cli.runtime import plain_memory_errors, require_outputs, require_picture, start_jax
from jaxnet.core.console import inform, say
from jaxnet.core.errors import InputError, SolveError, require

_SET = "Values to try for a method's setting, such as random_terms=500,2500. May be repeated."
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_THRESHOLDS = ("RuleE", "WaveletMaxima")


def _list(text: str) -> Any:
    return Option(metavar="LIST", help=text)


def study(
    out: Annotated[Path, Option(help="The folder. The same command resumes what it holds.")],
    models: Annotated[
        list[str] | None, Argument(help="SBML files, or egfr, which is the default.")
    ] = None,
    method: Annotated[list[str], _list(f"Of {', '.join(MethodName)}.")] = ["auto"],  # noqa: B006
    noise: Annotated[list[str], _list("As fractions: 0,0.15.")] = ["0.15"],  # noqa: B006
    noise_kind: Annotated[list[str], _list(f"Of {', '.join(NoiseKind)}.")] = ["uniform"],  # noqa: B006
    runs: Annotated[list[str], _list("Per trial.")] = ["100"],  # noqa: B006
    samples: Annotated[list[str], _list("Per run.")] = ["25"],  # noqa: B006
    window: Annotated[list[str] | None, _list("By default chosen; 2.7 for EGFR.")] = None,
    starts: Annotated[
        list[str] | None, _list("Ranges, such as 0:40. By default about a file's own.")
    ] = None,
    spread: Annotated[
        list[str] | None, _list("The share of that range to use, or the fraction about a file's.")
    ] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="NAME=LIST", help=_SET)] = None,
    repeats: Annotated[int, Option(min=1, help="Per cell. More extend a stored study.")] = 20,
    seed: Seed = 0,
    fpr: Annotated[float, Option(min=0, max=1, help="The FPR at which to report the TPR.")] = 0.1,
    skip_target: Annotated[
        list[str] | None, _list("Species whose drivers are not scored. By default EGFR's hub.")
    ] = None,
    dtype: Dtype = Dtype.float64,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    plot: Annotated[Path | None, Option(help="A picture of the AUPR to save.")] = None,
) -> None:
    """Reconstruct simulated networks over a grid. A LIST is values separated by commas."""
    axes = {
        "noise": _parsed(noise, "--noise", _fraction, "fractions, such as 0,0.15"),
        "noise_kind": _parsed(noise_kind, "--noise-kind", _named(NoiseKind), ", ".join(NoiseKind)),
        "runs": _parsed(runs, "--runs", int, "whole numbers"),
        "samples": _parsed(samples, "--samples", int, "whole numbers"),
        "window": _parsed(window, "--window", float, "numbers"),
        "starts": _parsed(starts, "--starts", _range, "ranges, such as 0:40"),
        "spread": _parsed(spread, "--spread", _fraction, "fractions"),
        "skip_targets": _parsed(skip_target, "--skip-target", str, "names"),
    }
    names = _parsed(method, "--method", _named(MethodName), ", ".join(MethodName))
    _one_device_per_core()
    start_jax()
    if plot:
        require_picture(plot)
        if plot.parent.resolve() != out.resolve():
            require_outputs([plot])
    if scheduler:
        importlib.import_module("jaxnet.studies.cluster")  # a missing extra leaves no folder
    plan = jn.Study(
        model=models or "egfr",
        method={name.value: name.build() for name in names},
        settings=_settings(settings or []),
        repeats=repeats,
        seed=seed,
        fpr=fpr,
        dtype=dtype.value,
        **axes,
    )
    try:
        with plain_memory_errors():
            results = jn.run_study(plan, out, client=scheduler)
    except KeyboardInterrupt:
        inform("Stopped. The same command resumes.")
        raise

    show_summary(results, fpr)
    for model, skipped in results.manifest["study"]["skip_targets"].items():
        if skipped:
            inform(f"In {model}, the drivers of {', '.join(skipped)} are not scored.")
    for cause, count in results.failures.items():
        inform(f"{count:,} failed, with {cause}")
    say(f"Saved {out / 'results.csv'} and {out / 'summary.csv'}")
    if sum(results.failures.values()) == len(results.table):
        raise SolveError("Every trial failed.")
    if plot:
        jn.plot.save(jn.plot.study(results), plot)
        say(f"Saved {plot}")


def _one_device_per_core() -> None:
    """Trials side by side use a CPU's cores far better than the threads of one trial do."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores or 1))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _parsed(lists: list[str] | None, option: str, read: Callable[[str], Any], wanted: str) -> Any:
    if lists is None:
        return None
    try:
        return [read(item.strip()) for text in lists for item in text.split(",") if item.strip()]
    except ValueError:
        raise InputError(f"{option} takes {wanted}, not {','.join(lists)!r}.") from None


def _named(kind: Any) -> Callable[[str], Any]:
    return lambda text: kind(text.lower())


def _fraction(text: str) -> float:
    return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)


def _range(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(":"))
    return low, high


def _settings(texts: list[str]) -> dict[str, list[Any]]:
    settings: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        require(equals, f"--set takes NAME=LIST, such as rows=100,500, not {text!r}.")
        known = settings.setdefault(name.strip().replace("-", "_"), [])
        known += _parsed([values], "--set", _value, "values")
    return settings


def _value(text: str) -> Any:
    for name in _THRESHOLDS:
        if text.lower().removesuffix("()") == name.lower():
            return getattr(jn, name)()
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)
