"""The thing under test."""
