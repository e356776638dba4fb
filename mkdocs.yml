site_name: dalilite
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/reference.py]
exclude_docs: "*.py"
markdown_extensions: [pymdownx.superfences]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Getting started:
      - from-dataloader.md
      - transforms.md
      - from-dali.md
      - speech.md
      - examples.md
  - Pipelines:
      - pipelines.md
      - operators.md
      - reference.md
      - kernels.md
  - Datasets:
      - readers.md
      - tables.md
      - order.md
      - formats.md
      - video.md
      - other-formats.md
  - Running:
      - training.md
      - plugins.md
      - serving.md
      - command-line.md
  - About:
      - limits.md
      - performance.md
      - architecture.md
