site_name: specklestat
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
hooks:
  - scripts/command_help.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides: [liver.md, tumours.md, training.md, steatosis.md, change.md, live.md, volumes.md, pullbacks.md, ivus.md, cohorts.md, classifier.md, figures.md, viewer.md, matlab.md]
  - Concepts: [methods.md, adaptive.md, models.md, spectra.md, despeckling.md, axes.md]
  - Look-up: [formats.md, results.md, lesion-features.md, statistics.md, reference.md, glossary.md]
  - Evidence: [validation.md, model-card.md, papers.md, limits.md]
  - architecture.md
