# Runs the programs of the development environment, so activate .venv first.
repos:
  - repo: local
    hooks:
      - id: pinfold-lint
        name: pinfold lint
        entry: pinfold lint --strict --policies policies
        language: system
        pass_filenames: false
        always_run: true # pre-commit does not count a deleted file as a change
      - id: pinfold-test
        name: pinfold test
        entry: pinfold test --policies policies
        language: system
        pass_filenames: false
        always_run: true
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
