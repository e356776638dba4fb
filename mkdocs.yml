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
  - from-dali.md
  - from-dataloader.md
  - pipelines.md
  - readers.md
  - operators.md
  - training.md
  - command-line.md
  - kernels.md
  - reference.md
  - limits.md
  - performance.md
  - architecture.md
