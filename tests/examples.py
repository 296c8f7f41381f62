"""The manual's pages and notebooks, and the code in them."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

# These compile the same programs as examples of the other kind, and so run in that kind's process.
_GUESTS = {ROOT / "notebooks/first-steps.ipynb", ROOT / "docs/calibration.md"}


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def cells_of(notebook, kind):
    cells = json.loads(notebook.read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == kind]


def code_of(path):
    """A page's `python` fences, or a notebook's code at the size "for a quick look"."""
    if path.suffix == ".md":
        return "\n".join(re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
    code = "\n".join(cells_of(path, "code"))
    return code.replace("# For a quick look: ", "")


WITH_PAGES = [path for path in sorted({*PAGES} ^ _GUESTS) if code_of(path)]
WITH_NOTEBOOKS = sorted({*NOTEBOOKS} ^ _GUESTS)


def check_example(path, capsys):
    plt.switch_backend("agg")
    exec(compile(code_of(path), name_of(path), "exec"), {})
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)
