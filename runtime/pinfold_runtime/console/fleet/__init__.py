"""Hosts that share no database with the console, and report to it instead."""
