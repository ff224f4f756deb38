"""The built-in server `files`, its trash and its audit."""
