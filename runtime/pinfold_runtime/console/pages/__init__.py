"""The console's pages. Each module here has a `page`, and is found by its file name."""
