"""Each private name of Hydra's that bitsweep relies on is still there. Importing the module checks the classes."""

import pytest
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException

from bitsweep.plan import compose, hydra_internals
from bitsweep.plan.documents import Document


def loader(primary, read_files, search_path=()):
    def read(file, package):
        read_files.append((file.name, package))
        return Document(yaml.safe_load(file.read_text()), {})

    def find(path):
        return path.with_suffix(".yaml") if path.with_suffix(".yaml").is_file() else None

    return hydra_internals.Loader(primary, [primary.parent], search_path, find, read)


def test_a_value_keeps_its_quotes():
    assert isinstance(hydra_internals.parse_value("'1'"), QuotedString)


def test_the_loader_has_the_repository_whose_sources_are_replaced():
    assert isinstance(ConfigLoaderImpl(ConfigSearchPathImpl()).repository, ConfigRepository)


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_every_file_is_read_through_the_caller_with_its_package(write, folder):
    write(f"{folder}/group/option.yaml", "# @package other\nkey: 1")
    read_files = []
    sweep = write("any name.txt", "defaults: [group: option, _self_]")
    chosen = loader(sweep, read_files, ["file://elsewhere"]).choose([])
    assert chosen == ([("other", {"key": 1}, {}), ("", {}, {})], {"group": "option"})
    assert set(read_files) == {("any name.txt", ""), ("option.yaml", "other")}


def test_an_error_lists_the_folders_under_the_known_heading(write):
    with pytest.raises(HydraException, match=hydra_internals.SEARCH_PATH_HEADING):
        loader(write("sweep.yaml", "defaults: [missing, _self_]"), []).choose([])


def test_one_config_leaves_nothing_for_the_next(write):
    first = compose.compose([str(write("first.yaml", "task: linear\nseed: 1"))])
    second = compose.compose([str(write("second.yaml", "task: dot"))])
    assert (set(first.origins), set(second.origins)) == ({"task", "seed"}, {"task"})
