"""What runs in a probe: a clean process with only the standard library, NumPy and one framework."""
