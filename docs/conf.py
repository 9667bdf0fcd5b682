"""Sphinx's settings. The pages are plain Markdown, so that they also read well in a repository browser."""

project = "advsieve"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False  # The other form cannot take `**settings` in an entry for several arguments.
default_role = "code"
html_theme = "furo"
html_title = project
html_show_copyright = False
