"""The thing under test. trial.py is the seam, and each kind of thing has a folder behind it."""
