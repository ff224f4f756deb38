"""One caller's traffic: list, call, hold, cancel. Knows no transport."""
