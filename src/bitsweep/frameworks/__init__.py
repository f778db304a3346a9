"""One folder a framework. Nothing else imports them: axes/catalog.py finds each by its spec.py."""
