import io

import numpy as np
import pytest
import sliders
from PIL import Image

pytestmark = pytest.mark.skipif(not sliders.CHROMIUM, reason="needs chromium on the PATH, or its path in CHROMIUM")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with sliders.jupyterlab(folder) as page:
        yield page, folder


@pytest.mark.parametrize("lesson", sliders.WITH_SLIDERS, ids=lambda path: path.stem)
def test_a_slider_changes_its_figure_in_jupyterlab(lab, lesson):
    page, folder = lab
    sliders.run_to_the_slider(page, folder, lesson)

    def on_screen():
        return np.array(Image.open(io.BytesIO(page.locator("img.widget-image").screenshot())).convert("L"), int)

    before = on_screen()
    for _ in range(2):
        sliders.move_slider(page)
    assert (np.abs(on_screen() - before) > 40).sum() > 100
