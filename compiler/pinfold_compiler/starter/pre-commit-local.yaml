repos:
  - repo: local # runs the pinfold on your PATH
    hooks:
      - id: pinfold-lint
        name: pinfold lint
        entry: pinfold lint --policies @@policies@@
        language: system
        pass_filenames: false
        always_run: true # pre-commit does not count a deleted file as a change
      - id: pinfold-test
        name: pinfold test
        entry: pinfold test --policies @@policies@@
        language: system
        pass_filenames: false
        always_run: true
