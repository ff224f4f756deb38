"""Connections towards servers."""
