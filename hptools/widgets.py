"""Sliders over a figure."""

from collections.abc import Callable
from typing import Any

import ipywidgets


def sliders(draw: Callable[..., Any], **ranges: tuple[float, float, float, float]) -> ipywidgets.VBox:
    """Redraw `draw(**values)`, a figure from `plots`, as sliders move; each is (start, lowest, highest, step).

    Unlike in `interact`, an error in the first drawing fails the cell, so papermill and nbval see it.
    """
    controls = {
        name: ipywidgets.FloatSlider(
            start, min=low, max=high, step=step, description=name, readout_format=".0f" if step >= 1 else ".2f"
        )
        for name, (start, low, high, step) in ranges.items()
    }
    picture = ipywidgets.Image(format="png", layout={"align_self": "flex-start", "max_width": "100%"})

    def redraw(_: object = None) -> None:
        picture.value = draw(**{name: control.value for name, control in controls.items()})._repr_png_()

    redraw()
    for control in controls.values():
        control.observe(redraw, "value")
    return ipywidgets.VBox([*controls.values(), picture])
