"""Real calls from a journal export, held against a policy."""
