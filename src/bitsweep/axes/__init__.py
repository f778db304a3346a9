"""Declarations of axes and frameworks, and the catalog that finds them.

They need only the standard library, since a probe reads them before it may load NumPy.
"""
