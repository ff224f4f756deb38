"""Passphrases come from the environment or a prompt, never from the command line."""

import os
import sys

import typer

from pinfold_runtime.core.errors import UsageError

VARIABLE = "PINFOLD_PASSPHRASE"


def ask_passphrase(purpose: str, is_new: bool = False) -> str:
    if passphrase := os.environ.get(VARIABLE):
        return passphrase
    if not sys.stdin.isatty():
        raise UsageError(f"{purpose} needs a passphrase", f"set {VARIABLE}, or use a terminal")
    prompt = f"Passphrase for {purpose}"
    return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=is_new, err=True))
