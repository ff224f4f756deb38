#!/bin/sh
# Write constraints.txt anew from pyproject.toml. Add --upgrade to move to the newest versions.
exec uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
  --python-version 3.11 --no-header --no-annotate --output-file constraints.txt "$@"
