"""The built-in methods, one family a file."""
