site_name: jaxrl_tab
use_directory_urls: false  # so that the site opens from the disk
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the network.
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {use_pygments: true, noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/constructors.py]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]

nav:
  - Home: index.md
  - Models: [models.md, environments.md, files.md, importing.md, coming-from.md]
  - Exact answers: [solving.md, criteria.md, analysis.md, precision.md]
  - Algorithms:
      - algorithms.md
      - running.md
      - planning.md
      - learning.md
      - conservative.md
      - gradient.md
      - exploration.md
      - writing-algorithms.md
  - Experiments: [sweeps.md, statistics.md, plots.md, clusters.md, claims.md, command-line.md]
  - The library: [studies.md, speed.md, architecture.md]
  - API reference:
      - reference/models.md
      - reference/environments.md
      - reference/solving.md
      - reference/algorithms.md
      - reference/parts.md
      - reference/running.md
      - reference/studies.md
      - reference/claims.md
