"""Handling an array or a module by its own type, where no series says what the framework is."""
