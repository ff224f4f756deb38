"""The terminal screens of `pinfold permissions`."""
