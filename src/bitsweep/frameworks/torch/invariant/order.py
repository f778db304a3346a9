"""The numbers that decide the order of every sum. They are a stored format: changing one changes users' bits.

Term i of a sum goes to chain i mod C, and each chain is added up in sequence. Chain j is then added to chain
j + C/2, and so on by halves until one is left. Zeros put before the terms only rotate the chains, which leaves
every pair as it was. So padding on either side moves no bit, as it would if the sum were cut into blocks.
"""

from __future__ import annotations

# Of a product, and of a sum along a row. It cannot depend on the length, which padding changes.
CHAINS = 32
# Of the product of a query and a key.
SCORE_CHAINS = 8
# Attention adds up the values of this many keys at a time, counting only the keys that have some weight.
KEYS_A_BLOCK = 64
# A convolution's terms are never padded, so it takes the fewest chains that are short enough, from 4 to 32.
FEWEST_CHAINS = 4
_LONGEST_CONVOLUTION_CHAIN = 64


def _chains(wanted: int) -> int:
    return min(max(1 << max(wanted - 1, 0).bit_length(), FEWEST_CHAINS), CHAINS)


def product_chains(terms: int) -> int:
    """Count a product's chains, leaving out some that would hold only zeros, and so move no bit."""
    return _chains(terms)


def convolution_chains(terms: int) -> int:
    return _chains(-(-terms // _LONGEST_CONVOLUTION_CHAIN))


def in_order_of_adding(chains: int) -> list[int]:
    """List the chains so that neighbours are added first, then neighbouring pairs, and so on."""
    listed = [0]
    while len(listed) < chains:
        listed = [2 * chain for chain in listed] + [2 * chain + 1 for chain in listed]
    return listed
