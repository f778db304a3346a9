"""Each private name of Hydra's that bitsweep relies on is still there. Importing the module checks the classes."""

import pytest
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException

from bitsweep.plan import compose, hydra_internals


def loader(primary, read_files):
    def read(file, package):
        read_files.append((file.name, package))
        return yaml.safe_load(file.read_text())

    def find(path):
        return path.with_suffix(".yaml") if path.with_suffix(".yaml").is_file() else None

    return hydra_internals.Loader(primary, [primary.parent], find, read)


def test_a_value_keeps_its_quotes():
    assert isinstance(hydra_internals.parse_value("'1'"), QuotedString)


def test_the_loader_has_the_repository_that_is_replaced():
    assert isinstance(ConfigLoaderImpl(ConfigSearchPathImpl()).repository, ConfigRepository)


@pytest.mark.parametrize("extra", ["", "hydra: {searchpath: ['file://elsewhere']}"])
def test_every_file_is_read_through_the_caller_with_its_package(write, extra):
    write("group/option.yaml", "# @package other\nkey: 1")
    write("elsewhere/unused.yaml", "{}")
    read_files = []
    composing = loader(write("any name.txt", f"defaults: [group: option, _self_]\n{extra}"), read_files)
    assert composing.parts([]) == [("other", {"key": 1}), ("", {})]
    assert set(read_files) == {("any name.txt", ""), ("option.yaml", "other")}
    assert "group" in composing.chosen_groups()


def test_an_error_lists_the_folders_under_the_known_heading(write):
    with pytest.raises(HydraException, match=hydra_internals.SEARCH_PATH_HEADING):
        loader(write("sweep.yaml", "defaults: [missing, _self_]"), []).parts([])


def test_one_config_leaves_nothing_for_the_next(write):
    first = compose.compose([str(write("first.yaml", "task: linear\nseed: 1"))])
    second = compose.compose([str(write("second.yaml", "task: dot"))])
    assert (set(first.origins), set(second.origins)) == ({"task", "seed"}, {"task"})
