"""One backend a framework."""
