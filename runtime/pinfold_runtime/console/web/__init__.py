"""The web console's frame: listening, signing in, guarding and rendering."""
