"""Calls that wait for a person or run for long, as enforcers and approvers share them."""

WAITING_NOTICE = "Waiting for approval"  # how the gate's progress notices begin
