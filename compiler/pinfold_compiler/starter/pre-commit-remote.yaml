repos:
  - repo: @@url@@
    rev: @@rev@@
    hooks:
      - id: pinfold-lint
        args: [--policies, @@policies@@]
      - id: pinfold-test
        args: [--policies, @@policies@@]
