"""Bringing a server that runs elsewhere today into the policy."""
