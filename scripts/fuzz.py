"""Fuzz one parser of tests/fuzzing/targets.py. Needs `pip install atheris`.

python -m scripts.fuzz TARGET FOLDER [libFuzzer options, such as -max_total_time=60]
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pinfold_compiler", "pinfold_runtime"]):
    from tests.fuzzing import targets

name, folder, *options = sys.argv[1:]
target = getattr(targets, name)
Path(folder).mkdir(parents=True, exist_ok=True)
Path(folder, "seed").write_bytes(targets.SEEDS[target])
atheris.Setup([sys.argv[0], folder, f"-artifact_prefix={folder}-", "-timeout=10", *options], target)
atheris.Fuzz()
