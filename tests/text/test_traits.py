from bitsweep.results import Crossing
from bitsweep.text import traits


def test_flushing_is_cited_only_for_a_difference_that_starts_among_the_subnormals():
    def cited(trait, *gaps):
        crossing = Crossing(
            axis="framework", values=("a", "b"), series=("a", "b"), status="differs", gaps=gaps
        )
        return traits.may_account_for(trait, crossing)

    assert cited("flushes_subnormals", (1, 0.0), (2, 3e-39), (9, 0.5))
    assert not cited("flushes_subnormals", (1, 6e-8))
    assert cited("fuses", (1, 6e-8))
