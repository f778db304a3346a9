import pytest

from bitsweep.text import tokens

NAMES = ("at 3", "at 4")


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ([(3, 7)], [(4, 9)], "padded to other lengths: at 3, 3 texts of 7 tokens; at 4, 4 texts of 9 tokens"),
        ([(3, 24), (3, 6)], [(4, 24), (2, 6)], "regrouped and padded to other lengths: at 3, 3×24 and 3×6"),
        ([(3, 6), (3, 6)], [(4, 6), (2, 6)], "the texts are regrouped: "),
    ],
)
def test_batching_says_what_changed(first, second, said):
    assert said in tokens.batching((first, second), NAMES)


@pytest.mark.parametrize(("first", "second"), [([(3, 7)], [(4, 7)]), ([(6, 7)], [(6, 7)]), ([], [(4, 7)])])
def test_batching_is_silent_where_no_text_is_treated_otherwise(first, second):
    assert tokens.batching((first, second), NAMES) is None
