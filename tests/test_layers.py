import ast
import re
import subprocess
import sys
from pathlib import Path

import hptools

PACKAGE = Path(hptools.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")


def test_imports_point_only_upwards():
    rows = re.findall(r"^\| (?:Mathematics|Data|Work|Faces to the user) \|(.*?)\|", PAGE, re.MULTILINE)
    layer = {name: number for number, row in enumerate(rows) for name in re.findall(r"`([a-z_]+)/?`", row)}
    layer |= dict(errors=0, outputs=1)
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hptools"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert layer[name] <= layer[own], (file, name)


def test_training_loads_no_heavy_extras():
    code = "import sys, hptools; hptools.train, hptools.evaluate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"onnxruntime", "av", "facenet_pytorch", "numba", "IPython", "matplotlib"} & set(loaded)
