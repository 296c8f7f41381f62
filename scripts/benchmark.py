"""Time and score jaxnet beside its peers, in one run. See docs/benchmarks/."""

import argparse
import importlib
import multiprocessing
import os
import sys

# Each section is the function of that name in the module given.
SECTIONS = {
    "solver": "speed",
    "simulation": "speed",
    "interfaces": "speed",
    "defaults": "accuracy",
    "public": "accuracy",
    "reaction_recovery": "trajectory_figures",
    "generated": "trajectory_figures",
    "few_runs": "trajectory_figures",
    "sindy": "trajectory_figures",
    "fit_speed": "trajectory_figures",
    "fit_wide": "trajectory_figures",
    "gene_networks": "step_figures",
    "choice": "step_figures",
    "real_series": "step_figures",
    "step_speed": "step_figures",
    "tables": "table_speed",
    "sbml": "sbml_figures",
    "study_cost": "study_speed",
    "study_memory": "study_speed",
    "study_kill": "study_speed",
    "study_cores": "study_speed",
    "gradient_cost": "gradient_figures",
    "gradient_accuracy": "gradient_figures",
    "gradient_of_search": "gradient_figures",
    "attenuations": "attenuation_figures",
    "calibration": "calibration_figures",
    "designed_runs": "design_figures",
    "nca_gradients": "joined_figures",
    "nca_gradient_cost": "joined_figures",
    "joined": "joined_figures",
    "verdicts": "nca_speed",
    "batches": "nca_speed",
    "fits": "nca_speed",
    "large": "nca_speed",
    "recovery": "nca_accuracy",
    "yeast": "nca_accuracy",
}


def run(section: str, seeds: int) -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    print(f"\n## {section} ({jax.devices()[0].device_kind}, JAX {jax.__version__})", flush=True)
    # Defaults were chosen on seeds below 100.
    getattr(importlib.import_module(SECTIONS[section]), section)(range(1000, 1000 + seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--all-cores", action="store_true", help="the default is one, on Linux")
    options = parser.parse_args()
    if not options.all_cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for section in options.only:
        # A process each, so that first calls and peak memory are a section's own.
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=run, args=(section, options.seeds))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"The {section} section failed.")


if __name__ == "__main__":
    main()
