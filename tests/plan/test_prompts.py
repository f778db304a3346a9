import pytest

from bitsweep.core.errors import UserError
from support.probing import plan_of


@pytest.mark.parametrize(
    ("text", "largest"),
    [
        (b"one", 2),
        (b"a\nb\nc\n", 3),
        (b"\xef\xbb\xbf\r\na\r\n\r\nb\r\n \r\nc", 3),
        (b"a\rb\rc\r", 3),
        (b"a\n" * 50, 8),
    ],
)
def test_batches_grow_to_the_number_of_prompts(write, text, largest):
    write("my prompts.txt", text)
    assert plan_of("model-generate", "params.prompts=my prompts.txt").sizes == ((1, largest),)


def test_a_given_size_is_kept():
    assert plan_of("model-logprobs", "size=3..12").sizes == ((3, 12),)


@pytest.mark.parametrize(
    ("text", "said"),
    [(None, "does not exist"), (b"\n \n", "is empty"), ("Café".encode("utf-16"), "is not UTF-8")],
)
def test_a_bad_file_is_refused_before_anything_runs(write, text, said):
    if text:
        write("own.txt", text)
    with pytest.raises(UserError, match=f"own.txt {said}"):
        plan_of("model-generate", "params.prompts=own.txt")
