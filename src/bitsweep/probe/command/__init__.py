"""A command as the thing under test: running it, watching it from inside, and reading what it wrote."""
