"""Showing results: the terminal, the HTML report and MLflow."""
