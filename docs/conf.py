"""Sphinx settings for `make docs`."""

import re

from sphinx.addnodes import pending_xref

import gaussmix

project = "gaussmix"
release = gaussmix.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3  # the same anchors as on GitHub, so that one link serves both
default_role = "code"  # docstrings put code in single backticks
smartquotes = False  # quoted option values must paste into code

autodoc_typehints = "none"  # the docstrings give types with shapes
autodoc_member_order = "groupwise"
autodoc_default_options = {
    "members": True,
    "inherited-members": "object, tuple, BaseEstimator, _MetadataRequester, _SetOutputMixin",
    "exclude-members": ", ".join(
        f"set_{method}_request" for method in ("fit", "partial_fit", "predict", "predict_proba", "score")
    ),
}
napoleon_use_ivar = True  # an attribute that is also a property gets one index entry
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"gaussmix {release}"
html_show_copyright = False
html_copy_source = False


def escape_attribute_names(app, what, name, obj, options, lines):
    """A fitted attribute such as `means_` ends in an underscore, which reStructuredText reads as a link in prose."""
    for index, line in enumerate(lines):
        if "`" not in line and not line.lstrip().startswith((">>>", "...")):
            lines[index] = re.sub(r"(?<=[a-z])_(?=[).,;])", r"\\_", line)


def unlink_external_labels(app, what, name, obj, options, lines):
    """Inherited docstrings cite labels in scikit-learn's manual."""
    lines[:] = [re.sub(r":ref:`([^`<]+?)\s*(<[^>]*>)?`", r"\1", line) for line in lines]


def unlink_shape_names(app, doctree):
    """In a type, only classes are links. Sphinx would link `n_features` to any class's attribute of that name."""
    for node in list(doctree.findall(pending_xref)):
        if node.get("refdomain") == "py" and not node["reftarget"].rpartition(".")[2][:1].isupper():
            node.replace_self(node.children)


def setup(app):
    app.connect("doctree-read", unlink_shape_names)
    app.connect("autodoc-process-docstring", unlink_external_labels)
    app.connect("autodoc-process-docstring", escape_attribute_names, priority=600)  # after Napoleon
