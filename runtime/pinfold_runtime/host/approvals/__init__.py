"""Calls that wait for a person or run for long, as enforcers and approvers share them."""
