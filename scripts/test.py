"""Install what the tests need, and run them. Arguments go to pytest."""

import sys

from bootstrap import install, run

install("--group", "dev", "--compile-bytecode")
run("pytest", "--numprocesses", "auto", *sys.argv[1:])
