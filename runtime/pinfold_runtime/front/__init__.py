"""Transports towards agents."""
