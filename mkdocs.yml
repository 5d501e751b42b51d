site_name: rgml-numba
site_description: Metric learning that is fast, checked, and still works when labels are wrong.
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
extra_css: [site.css]
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}

plugins:
  # `rg.RGML` is one word, and `rg.spd.mean` is the word `spd.mean`.
  - search: {separator: '[\s\-,()\[\]=]+|\brg\.(?=\w+\.)'}
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            extensions: [docs/docstrings.py]
            separate_signature: true
            show_attribute_values: false
            show_labels: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            filters: ["!^_"]

nav:
  - index.md
  - Tutorials:
      - tutorials/tight-loops.md
      - tutorials/epochs.md
      - tutorials/checking-the-mathematics.md
      - tutorials/finding-wrong-labels.md
  - Learning a distance:
      - guide.md
      - methods.md
      - tables.md
      - auto.md
      - rgml.md
      - supervision.md
      - embeddings.md
      - evaluation.md
  - Wrong labels:
      - wrong-labels.md
      - classifier.md
  - Covariances and mathematics:
      - signals.md
      - tight-loops.md
      - geometry.md
      - certificates.md
      - extending.md
      - paper.md
      - table1.md
  - In practice:
      - command-line.md
      - scikit-learn.md
      - metric-learn.md
      - large-data.md
      - model-files.md
      - performance.md
  # docs/hooks.py adds a page for each section of api.md, and for each module.
  - Reference:
      - api.md
