"""The terminal console: waiting calls, servers and the journal."""
