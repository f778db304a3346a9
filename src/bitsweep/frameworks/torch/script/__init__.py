"""Watching a script that uses torch, from inside its own process."""
