"""Imports point downward only, as docs/code.md draws them."""

import ast

from support import ROOT

LAYERS = [
    "cli",
    "campaign plots sklearn tables",
    "paper rkhs validation",
    "reference",
    "kernels",
    "gram spectrum stable",
    "series tail",
]
HEIGHT = {name: -i for i, layer in enumerate(LAYERS) for name in layer.split()}
GROUND = -len(LAYERS)  # the private modules


def imports():
    """Yield each module's path within the package, and the parts of each name that it imports."""
    for path in (ROOT / "fastntk").rglob("*.py"):
        module = path.relative_to(ROOT / "fastntk").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_point_downward():
    for (part, *_), name in imports():
        if name[0] == "fastntk" and name[1:] and name[1] != part and not part.startswith("__"):
            source, target = (GROUND if x[0] == "_" else HEIGHT[x] for x in (part, name[1]))
            assert source > target or source == target == GROUND, (part, name)


def test_only_three_modules_know_numba():
    users = {module for module, name in imports() if name[0] in ("numba", "llvmlite")}
    assert users == {("_runtime", name) for name in ("cache", "jit", "simd")}


def test_the_reference_takes_no_mathematics_from_the_fast_code():
    used = {
        name[1]
        for module, name in imports()
        if module[0] == "reference" and module[1] != "__init__" and name[0] == "fastntk"
    }
    assert used == {"reference", "_runtime"}
