"""The settings with which Sphinx builds the manual."""

import fastntk

project = "fastntk"
release = fastntk.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"  # docstrings put names in single backticks
autodoc_default_options = {"members": True}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
html_show_copyright = False


def is_scikit_learns(app, what, name, member, skip, options):
    """Leave out the members that scikit-learn's protocols add to the adapters."""
    return skip or name.startswith("hyperparameter_") or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", is_scikit_learns)
