"""Import these from `pinfold_runtime.report.reach`."""

from pinfold_runtime.report.reach import *  # noqa: F403
