"""What the figures share: colours, and names shown as plain text."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MUTED = "#b9c6d3"
SIGN_COLOURS = {1: PALETTE[0], -1: PALETTE[1], 0: "#707070"}

_MOST_LABELS = 60


def colour_of(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def printable(name: str, longest: int = 40) -> str:
    """Control characters as escapes, and a long name without its middle.

    Draw it with `parse_math=False`, or Matplotlib takes dollar signs for a formula.
    """
    text = "".join(ascii(c)[1:-1] if unicodedata.category(c)[0] == "C" else c for c in name)
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def share(shown: int, count: int) -> str:
    return f"{shown:,}" if shown == count else f"{shown:,} of {count:,}"


def label_ticks(set_ticks: Callable[..., Any], names: Sequence[str], **style: Any) -> None:
    """Names along an axis, if there is room for them."""
    if len(names) <= _MOST_LABELS:
        labels = [printable(name) for name in names]
        set_ticks(range(len(names)), labels, fontsize=8, parse_math=False, **style)


def add_legend(parent: Axes | Figure, marks: Mapping[str, Any], **style: Any) -> None:
    legend = parent.legend(list(marks.values()), [""] * len(marks), frameon=False, **style)
    # Given as labels, names that start with an underscore would be dropped.
    for text, label in zip(legend.get_texts(), marks, strict=True):
        text.set(text=label, parse_math=False)


def open_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
