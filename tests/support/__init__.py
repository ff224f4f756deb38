"""Servers, clients and tools that the tests share."""
