import numpy as np
import xxhash
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bitsweep.method import hashing


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3000), max_size=5))
@example([768, 1, 63, 960, 1024])
@example([3 * 2**20 + 5])
def test_the_fallback_gives_the_digests_of_xxhash_after_every_update(lengths):
    random = np.random.default_rng(0)
    header = random.bytes(256)
    ours, theirs = hashing.NumpyXxh3(header), xxhash.xxh3_64(header)
    for length in lengths:
        part = random.integers(0, 256, length, dtype=np.uint8)
        ours.update(part)
        theirs.update(part)
        assert ours.intdigest() == theirs.intdigest()


def test_a_digest_sees_order_signs_and_dtype():
    x = np.array([0.0, 1, 2], np.float32)
    variants = [(x, "float32"), (x[::-1], "float32"), (x * [-1, 1, 1], "float32"), (x, "bfloat16")]
    assert len({hashing.digest(data.astype(np.float32), dtype) for data, dtype in variants}) == 4
