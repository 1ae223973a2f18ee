# These use the tools in .venv, so that a hook and `make test` cannot disagree.
repos:
  - repo: local
    hooks:
      - id: export
        name: format, export and clean the notebooks
        entry: make export
        language: system
        files: ^(nbs|tests|benchmarks|answer_calib)/
        pass_filenames: false
      - id: lint
        name: ruff, mypy and the import rules
        entry: make lint
        language: system
        files: \.(py|ipynb|toml)$
        pass_filenames: false
