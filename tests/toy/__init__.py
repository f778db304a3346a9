"""A framework and two axes that src/ knows nothing of. Copy from here to add a real one.

library.py stands for somebody else's package. spec.py, backend.py and stand_in.py are all that bitsweep needs.
"""
