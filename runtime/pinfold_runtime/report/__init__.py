"""Findings made readable, for the commands and the console alike."""
