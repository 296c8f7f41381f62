"""A figure that needs no pyplot."""

from io import BytesIO

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Jupyter learns to show Matplotlib's own figures only once pyplot has started."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()
