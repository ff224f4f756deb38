"""Read YAML, check it, resolve it against the pins, and write a bundle."""
