"""Fixing a package's version, and the date of its dependencies, with its own package manager."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from pinfold_compiler.packages import Package, launched_packages
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch

_LOOKUP_SECONDS = 60
_DATE_FLAGS = {
    "npx": "--before",
    "npm": "--before",
    "uvx": "--exclude-newer",
    "uv": "--exclude-newer",
}
_OUR_DATE = re.compile(r"--(?:before|exclude-newer)=\d{4}-.*Z")
_SPECS = {
    "npm": re.compile(r"(?P<name>(?:@[\w.-]+/)?\w[\w.-]*)(?:@(?P<wanted>[^:/]+))?"),
    "pypi": re.compile(
        r"(?P<name>\w[\w.-]*(?:\[[\w,. -]*\])?)(?P<wanted>@\w[\w.+!-]*|[=<>~!][^;@]*)?"
    ),
}
# These choose where and what the package manager looks up, so the look-up gets them too.
_LOOKUP_FLAGS = {
    "npm": "--registry --userconfig --before",
    "pypi": "--index --default-index --index-url -i --extra-index-url --find-links -f --python -p"
    " --prerelease --exclude-newer --config-file",
}
_FETCHES_NOTHING = {"--no", "--no-install", "--offline"}


def fixed_args(launch: Launch) -> list[str]:
    """Raises PinfoldError if a version floats and cannot be fixed."""
    args = list(launch.args)
    packages = launched_packages(launch.command or "", args)
    if not packages or _FETCHES_NOTHING.intersection(args[: packages[0].index]):
        return args
    if any(_is_the_projects_own(package, launch.cwd) for package in packages):
        return args
    date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    for package in packages:
        if not package.is_fixed:
            head = args[package.index].removesuffix(package.spec)
            args[package.index] = head + _fixed_spec(package, launch, date)
    return _with_date(launch, args, packages[0], date)


def is_fixed_form_of(fixed: Launch, given: Launch) -> bool:
    """Whether fixing the arguments of `given` could have led to those of `fixed`."""
    ours = list(given.args)
    theirs = [word for word in fixed.args if word in ours or not _OUR_DATE.fullmatch(word)]
    if len(ours) != len(theirs):
        return False
    for package in launched_packages(given.command or "", ours):
        found = package.registry in _SPECS and _SPECS[package.registry].fullmatch(package.spec)
        if found and not package.is_fixed:
            head = ours[package.index].removesuffix(package.spec) + found["name"]
            if theirs[package.index].startswith((f"{head}@", f"{head}==")):
                ours[package.index] = theirs[package.index]
    return ours == theirs


def undated(args: Sequence[str]) -> list[str]:
    return [word for word in args if not _OUR_DATE.fullmatch(word)]


def _is_the_projects_own(package: Package, cwd: str | None) -> bool:
    """npx prefers an installed program, and a published one of that name may be another's."""
    folder = Path(os.path.abspath(cwd or "."))
    installed = (f"node_modules/.bin/{package.spec}", f"node_modules/{package.spec}")
    return package.registry == "npm" and any(
        os.path.exists(parent / name) for parent in (folder, *folder.parents) for name in installed
    )


def _fixed_spec(package: Package, launch: Launch, date: str) -> str:
    found = package.registry in _SPECS and _SPECS[package.registry].fullmatch(package.spec)
    if not found:
        raise PinfoldError(f"{package.spec} names no fixed version or digest")
    name, wanted = found["name"], found["wanted"] or ""
    options = _lookup_options(package, launch.args)
    if package.registry == "npm":
        answer = _ask("npm", ["view", "--json", *options, "--", package.spec, "version"], launch)
        return f"{name}@{_newest(answer, package.spec)}"
    if not any(option.startswith("--exclude-newer") for option in options):
        options.append(f"--exclude-newer={date}")
    compiling = ["pip", "compile", "--quiet", "--no-deps", "--no-header", "--no-annotate"]
    requirement = name + ("" if wanted.startswith("@") else wanted)
    answer = _ask("uv", [*compiling, *options, "-"], launch, requirement)
    if not (version := re.search(r"^\S+==(\S+)", answer, re.MULTILINE)):
        raise PinfoldError(f"uv knows no version of {package.spec}")
    return f"{name}=={version[1]}"


def _newest(answer: str, spec: str) -> str:
    versions = re.findall(r'"(\d+\.\d+\.\d+[\w.+-]*)"', answer)
    if not versions:
        raise PinfoldError(f"npm knows no version of {spec}")
    return str(max(versions, key=lambda version: [*map(int, re.findall(r"\d+", version))]))


def _lookup_options(package: Package, args: Sequence[str]) -> list[str]:
    flags = _LOOKUP_FLAGS[package.registry].split()
    options: list[str] = []
    for index, word in enumerate(args[: package.index]):
        if word in flags:
            options += args[index : index + 2]
        elif word.partition("=")[0] in flags:
            options.append(word)
    return options


def _ask(program: str, arguments: list[str], launch: Launch, input: str = "") -> str:
    """The program beside the server's command is the one whose settings count."""
    env = os.environ | {name: value for name, value in launch.env.items() if "${" not in value}
    beside = [os.path.dirname(launch.command or ""), env.get("PATH", "")]
    path = shutil.which(program, path=os.pathsep.join(filter(None, beside)))
    if path is None:
        raise PinfoldError(f"{program} is not installed, so the version cannot be looked up")
    try:
        done = subprocess.run(
            [path, *arguments],
            input=input,
            capture_output=True,
            cwd=launch.cwd if launch.cwd and os.path.isdir(launch.cwd) else None,
            env=env,
            timeout=_LOOKUP_SECONDS,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, subprocess.TimeoutExpired):
        raise PinfoldError(f"{program} gave no answer when asked for the version") from None
    if done.returncode:
        raise PinfoldError(f"{program} could not look the version up")
    return done.stdout


def _with_date(launch: Launch, args: list[str], first: Package, date: str) -> list[str]:
    words = [launch.command or "", *args[: first.index]]
    flags = (_DATE_FLAGS.get(PureWindowsPath(word).stem.lower()) for word in words[:3])
    flag = next(filter(None, flags), None)
    is_published = first.registry in _SPECS and _SPECS[first.registry].fullmatch(first.spec)
    if not flag or not is_published or any(word.partition("=")[0] == flag for word in words):
        return args
    follows_flag = words[-1] in ("--", "-p", "--package", "--from")
    at = first.index - follows_flag
    return [*args[:at], f"{flag}={date}", *args[at:]]
