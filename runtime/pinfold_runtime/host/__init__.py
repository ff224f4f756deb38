"""What a host keeps: trust, the active bundle, secrets, the journal, quarantine."""
