"""`bitsweep.invariant()`: torch's operators in one written order, which docs/invariant-order.md describes.

switch.py     the block and its report
routing.py    which operators are replaced, which pass, and which are listed as uncovered
operators/    each replaced operator, in terms of an `Engine`
engine.py     the few kernels that an engine has; cpu/ and gpu/ are the two engines
order.py, functions.py   the numbers and formulas that decide the bits, for both engines
"""
