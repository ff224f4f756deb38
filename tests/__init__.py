"""Pinfold's tests."""
