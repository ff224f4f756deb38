"""The entry point. `run` starts without typer or rich, which would double its start-up."""

import atexit
import gc
import os
import sys

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible

_KEEP_RUNNING = frozenset({"serve", "sync", "console", "connect", "wrap"})


def main() -> None:
    try:
        _require_working_folder()
        if sys.argv[1:2] == ["run"] and "--help" not in sys.argv:
            gc.disable()  # until `run` has loaded, as all that it makes by then will stay
            from pinfold.run import run_from

            run_from(sys.argv[2:])
        else:
            if _KEEP_RUNNING.isdisjoint(sys.argv[1:2]):  # collecting is 40% of a large `lint`
                gc.set_threshold(200_000)
                atexit.register(gc.freeze)
            from pinfold.app import app

            app(prog_name="pinfold")
    except PinfoldError as error:
        _fail(error)
    except OSError as error:  # a full disk under `>`, or a path below a closed folder
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(PinfoldError(cause, "check the paths, their permissions and the disk's free space"))
    except UnicodeEncodeError as error:  # Python keeps such bytes of an argument as surrogates
        _fail(PinfoldError(f'"{error.object[:100]}" is not valid text', "write it in UTF-8"))
    except KeyboardInterrupt:  # outside typer: in `run`, or while a command loads
        sys.exit(130)


def _fail(error: PinfoldError) -> None:
    print("error:", visible(error.message, keep="\n"), file=sys.stderr)
    if error.help:
        print(" help:", visible(error.help, keep="\n"), file=sys.stderr)
    sys.exit(error.exit_code)


def _require_working_folder() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise PinfoldError("the current folder was deleted", "change to one that exists") from None


if __name__ == "__main__":
    main()
