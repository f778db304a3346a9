"""The journal, results.json and the folders that hold them."""
