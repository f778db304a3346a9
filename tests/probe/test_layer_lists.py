import pytest

from bitsweep.probe.target.function import layer_lists

ATTENTION = [f"model.layers.{n}.self_attn" for n in range(30)]


@pytest.mark.parametrize(
    "paths",
    [
        ["0", "2"],
        [str(n) for n in range(3, 12)],
        [*ATTENTION, "lm_head", *(f"model.layers.{n}.mlp.0" for n in range(1, 30))],
        [f"blocks.{n}.a_rather_long_name" for n in range(0, 40, 2)],
        [f'{{odd}} "name".{n}' for n in range(5)] + [f"é.0{n}" for n in range(5)],
    ],
)
def test_the_source_gives_the_same_paths_in_short_lines(paths):
    source = layer_lists.source(paths)
    assert sorted(eval(source)) == sorted(paths)
    assert max(map(len, source.splitlines())) <= 80


def test_the_same_layer_of_every_block_is_one_loop():
    assert layer_lists.source(ATTENTION) == '[f"model.layers.{i}.self_attn" for i in range(30)]'
