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
  - from-dataloader.md
  - transforms.md
  - from-dali.md
  - pipelines.md
  - readers.md
  - tables.md
  - order.md
  - video.md
  - other-formats.md
  - operators.md
  - training.md
  - plugins.md
  - serving.md
  - command-line.md
  - kernels.md
  - reference.md
  - limits.md
  - performance.md
  - architecture.md
