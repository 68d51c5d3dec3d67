"""The folders keep to the design that docs/code.md draws."""

import ast
import collections
import graphlib
import importlib.util
import itertools
import re

import pytest
from support import ROOT

from fastntk import Formula, Polynomial
from fastntk._runtime.cache import NEVER_COMPILED
from fastntk.cli import words
from fastntk.kernels import registry

LAYERS = [
    "cli",
    "campaign extend layers plots rehearsals sklearn tables torch",
    "estimators",
    "paper proof",
    "asymptotic learning rkhs validation",
    "reference",
    "kernels",
    "gram spectrum stable",
    "coefficients",
    "series",
    "_arguments _numerics",
    "_runtime",
]
INIT = ("__init__",)
HEIGHT = {name: -i for i, layer in enumerate(LAYERS) for name in layer.split()}
MODULES = {
    path.relative_to(ROOT / "fastntk").with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in (ROOT / "fastntk").rglob("*.py")
}


def imports():
    """Yield each module's path within the package, and the parts of each name that it imports."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_point_downward():
    for (part, *_), name in imports():
        if name[0] == "fastntk" and name[1:] and name[1] != part and not part.startswith("__"):
            assert HEIGHT[part] > HEIGHT[name[1]], (part, name)


def test_each_folder_of_tests_mirrors_one_of_the_package():
    tests = ROOT / "tests"
    folders = {path.parent.relative_to(tests).parts for path in tests.rglob("*.py")}
    assert ("kernels", "networks") in folders
    assert folders <= {module[:-1] for module in MODULES}


def test_only_the_runtime_knows_numba():
    users = {module for module, name in imports() if name[0] in ("numba", "llvmlite")}
    assert users == {("_runtime", name) for name in ("cache", "jit", "lanes", "simd")}


def test_the_reference_takes_no_mathematics_from_the_fast_code():
    used = {
        name[1]
        for module, name in imports()
        if module[0] == "reference" and module[1] != "functions" and name[0] == "fastntk"
    }
    assert used == {"reference", "_runtime"}


def test_a_folder_only_re_exports():
    for module, tree in MODULES.items():
        if len(module) > 1 and module[-1] == "__init__":
            assert all(
                isinstance(node, ast.Expr | ast.ImportFrom | ast.Assign) for node in tree.body
            )


def test_only_campaigns_and_the_paper_name_a_family():
    homes = {family.__module__.split(".")[2] for family in registry.families()}
    users = {
        module[0]
        for module, name in imports()
        if name[:2] == ["fastntk", "kernels"] and name[2] in homes
    }
    assert users == {
        "__init__",
        "campaign",
        "kernels",
        "paper",
        "plots",
        "proof",
        "rehearsals",
        "torch",
    }
    for module, tree in MODULES.items():
        if module[0] in ("cli", "campaign", "coefficients", "gram", "rkhs", "spectrum", "tables"):
            spoken = {getattr(node, "attr", getattr(node, "value", 0)) for node in ast.walk(tree)}
            assert not spoken & {*registry.words(), *registry.names()}, module


def file_graph():
    """Return the files that each file imports, even inside a function."""

    def file_of(name):
        paths = (tuple(name[1:k]) + end for k in range(len(name), 0, -1) for end in ((), INIT))
        return next(path for path in paths if path in MODULES)

    graph = {module: set() for module in MODULES}
    for module, name in imports():
        if name[0] == "fastntk" and file_of(name) not in (module, INIT):
            graph[module].add(file_of(name))
    return graph


def test_the_files_import_each_other_in_no_circle_but_the_algebras():
    graph = file_graph()
    graph["kernels", "gram_kernel"].remove(("kernels", "operations"))
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def folder_of(module):
    """Return the folder of a file. One at the top of the package stands for itself."""
    return module[:-1] or module


def siblings_holding(first, second):
    """Return the two entries of one folder, files or folders, at which two paths part."""
    depth = next(k for k in itertools.count(1) if first[:k] != second[:k])
    return first[:depth], second[:depth]


@pytest.mark.parametrize("with_subfolders", [False, True])
def test_no_folders_import_each_other_in_a_circle(with_subfolders):
    graph = collections.defaultdict(set)
    for module, imported in file_graph().items():
        for other in imported:
            pair = folder_of(module), folder_of(other)
            if pair[0] != pair[1]:
                importer, target = siblings_holding(module, other) if with_subfolders else pair
                graph[importer].add(target)
    assert ("kernels", "networks") in graph
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_the_engines_of_networks_share_only_what_lies_outside_them():
    engines = {
        ("kernels", "networks", job, engine)
        for job in ("sphere", "pairs")
        for engine in ("piecewise", "smooth", "general")
    }
    assert engines <= {module[:4] for module in MODULES}
    for module, imported in file_graph().items():
        for other in imported:
            if module[:4] in engines and other[:4] in engines:
                assert module[:4] == other[:4], (module, other)
            assert {module[2:3], other[2:3]} != {("pairs",), ("sphere",)}, (module, other)


def test_what_is_never_compiled_is_not_seen_by_compiled_code():
    apart = {name.removesuffix(".py") for name in NEVER_COMPILED}
    for (part, *_), name in imports():
        if name[0] == "fastntk" and name[1:] and part not in {*apart, "__init__"}:
            assert name[1] not in apart, (part, name)
    assert not any(getattr(value, "py_func", None) for module in apart for value in defined(module))


def defined(part):
    for module in MODULES:
        is_importable = part != "torch" or importlib.util.find_spec("torch")
        if module[0] == part and part != "__main__" and is_importable:
            name = ".".join(["fastntk", *module]).removesuffix(".__init__")
            values = vars(importlib.import_module(name)).values()
            yield from (x for x in values if getattr(x, "__module__", None) == name)


def test_a_kernel_shows_only_names_that_the_manual_has():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    kernels = [*map(words.kernel, registry.examples()), Formula(lambda u, m: u), Polynomial([1])]
    kernels += [kernels[0] + 1, kernels[0] ** 2, kernels[0].normalized()]
    for name in {name for kernel in kernels for name in dir(kernel) if name[0] != "_"}:
        assert re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", manual), name


def test_each_example_in_the_registry_makes_its_family():
    assert [type(words.kernel(word)) for word in registry.examples()] == registry.families()
