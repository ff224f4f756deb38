"""The console: what admins watch and decide, in a browser or a terminal. It edits no policy."""
