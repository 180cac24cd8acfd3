import logging
from importlib.metadata import version as installed_version

# A dependency of the theme sets the root logger to INFO, which would print every stage of every fit.
logging.getLogger("ttalg").setLevel(logging.WARNING)

project = "ttalg"
release = installed_version("ttalg")

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
    "matplotlib.sphinxext.plot_directive",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
default_role = "literal"

html_theme = "furo"
html_title = "ttalg"
html_show_copyright = False

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # Keeps the underscore of model_.
napoleon_use_param = False  # Or the T of a type such as "(T,) array" would link to TensorTrain.T.
napoleon_use_rtype = False
doctest_global_setup = "import numpy as np\nimport ttalg"

plot_formats = [("png", 110)]
plot_html_show_formats = False
plot_html_show_source_link = False
plot_include_source = True

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
}
