"""Changing the policy files on a person's behalf."""
