"""A host's whole state in one encrypted file, and back."""
