"""Formats and decisions. Nothing here does I/O or imports the rest of Pinfold."""
