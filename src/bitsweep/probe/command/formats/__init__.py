"""Readers for the files that commands write. Each raises an error if a file is not what it expects."""
