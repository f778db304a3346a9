"""Interpolations, merging and overrides give what OmegaConf and Hydra do, and errors say what to do."""

import contextlib
import copy

import pytest
from hydra.core.override_parser.types import ChoiceSweep, QuotedString
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from bitsweep.core.errors import UserError
from bitsweep.plan import hydra_internals, overrides
from bitsweep.plan.interpolation import Resolver
from bitsweep.plan.merging import Merged
from support.probing import plan_of

REPEATABLE = settings(derandomize=True, database=None, deadline=None, max_examples=200)
AROUND = {
    "n": 3,
    "k": "n",
    "none": None,
    "list": [1.5, "${n}"],
    "map": {"a": True, "b": "${.a}"},
    "to": "${map}",
}


def by_omegaconf(config):
    return OmegaConf.to_container(OmegaConf.create(config), resolve=True, throw_on_missing=True)


EXAMPLES = [
    *(
        "${n}",
        "${ n }",
        "${n}${n}",
        "a${none}",
        "${list}",
        "${list[1]}",
        "${list.0}",
        "${to.b}",
        "${[map].a}",
    ),
    *(
        "${..n}",
        "${.other}",
        "${${k}}",
        "${map.${oc.select:no,a}}",
        r"\${n}",
        r"\\${n}",
        r"\\\${n}",
        r"a\b$${n}",
    ),
    *("${oc.env:SET}", "${oc.env:UNSET,5}", "${oc.env:UNSET,null}", "${oc.env:UNSET,'}${n}'}!${n}"),
    *("${oc.select:n}", "${oc.select:no}", "${oc.select:no,${map}}", "${oc.select:.other,1}"),
    *("${oc.decode:${oc.env:SET}}", "${oc.decode:null}", r"${oc.decode:'\${n}'}", "${oc.deprecated:n}"),
    *("${oc.create:{a: ${n}, b: [1e3, x]}}", r"${oc.create:{a: 1, b: '\${.a}'}}", "${oc.create:'a: [1, 2]'}"),
    *("${oc.create:${map}}", "${oc.dict.keys:to}", "${oc.dict.values:map}"),
]


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("text", EXAMPLES)
def test_it_resolves_as_omegaconf_does(monkeypatch, text):
    monkeypatch.setenv("SET", "[1, ${n}]")
    config = AROUND | {"inner": {"other": 7, "value": text}}
    assert repr(Resolver().resolve(config)) == repr(by_omegaconf(config))


def test_the_examples_use_every_resolver_that_omegaconf_has():
    assert not [
        name for name in BaseContainer._resolvers if name.startswith("oc.") and name not in str(EXAMPLES)
    ]


@REPEATABLE
@given(st.lists(st.sampled_from(["\\", "$", "${", "{", "}", "n", "${n}", "${k}", "'", " ", "${oc.select:"])))
def test_any_text_is_resolved_or_refused_as_by_omegaconf(parts):
    config = {"n": 3, "k": "n", "value": "".join(parts)}
    try:
        expected = by_omegaconf(config)
    except OmegaConfBaseException:
        with pytest.raises(UserError):
            Resolver().resolve(config)
    else:
        assert Resolver().resolve(config) == expected


@pytest.mark.parametrize(
    "later",
    [
        {"map": {"c": 1, "a": "???"}},
        {"list": [0], "n": "???", "new": 1},
        {"to": {"c": 1}},
        {"map": None, "to": 1, "n": {"a": 1}},
        {"map": "${list}"},
    ],
)
def test_files_merge_as_in_omegaconf_and_stay_as_they_were(later):
    before, resolver = copy.deepcopy(AROUND), Resolver()
    merged = Merged(resolver)
    merged.merge("", AROUND)
    merged.merge("", later)
    assert resolver.resolve(merged.values) == by_omegaconf(OmegaConf.merge(AROUND, later))
    merged.set("list.0", 9)
    merged.remove("k")
    assert before == AROUND


def plain(value):
    if isinstance(value, (ChoiceSweep, list)):
        return [plain(item) for item in getattr(value, "list", value)]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


WORDS = "0 -1 01 +1 1_0 1. .5 1.50 1e3 1E-05 1..4 inf NaN Infinity true True null a a.b/c - $ ? '' 'a,b' \"${a}\" '1'"
VALUES = st.recursive(
    st.sampled_from([*WORDS.split(), "a b", "1 2", "true a", "a:b", " a", "a "]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{{}:{}}}".format, inner, inner)
    ),
    max_leaves=4,
)


@REPEATABLE
@given(st.lists(VALUES, min_size=1, max_size=2).map(",".join))
def test_an_override_is_parsed_as_by_hydra(text):
    def outcome(parse):
        with contextlib.suppress(Exception):
            return repr(plain(parse(text)))

    assert outcome(overrides._parse) == outcome(hydra_internals.parse_value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (
            "a ${HOME",
            r'cannot read the interpolation in "a ${HOME": a "${" is not closed; write \${ for those',
        ),
        ("${", 'a "${" is not closed'),
        ("${}", 'cannot read the interpolation in "${}": '),
        ("${HOME}", r"write ${oc.env:HOME} for the environment variable, or \${HOME} for that text"),
        ("${siz}", 'names no key that the config sets; did you mean "size"?'),
        ("${size.a}", "${size.a} names no key"),
        ("${......a}", "names no key"),
        ("${oc.env:NOT_SET}", "the variable NOT_SET is not set: export it"),
        ("${oc.env:}", "oc.env has too few or too many arguments"),
        ("${env:HOME}", 'there is no resolver "env"; choose from oc.env'),
        ("${oc.dict.keys:size}", "size is no mapping"),
        ("${params.inputs}", "leads back to itself"),
        ("${params}", "refers to a list or mapping that it is in"),
        ("???", "a value that must be given"),
    ],
)
def test_a_bad_interpolation_is_refused_with_its_key_and_place(write, value, message):
    write("my.yaml", f"task: linear\nsize: 4\nparams:\n  inputs: '{value}'")
    for arguments, place in (([], "my.yaml, line 4)"), ([f"params.inputs='{value}'"], "(command line)")):
        with pytest.raises(UserError) as error:
            plan_of("my.yaml", *arguments)
        text = str(error.value)
        assert (text.startswith("params.inputs: "), message in text, text.endswith(place)) == (True,) * 3, (
            text
        )


def test_an_unclosed_interpolation_among_the_defaults_is_named(write):
    with pytest.raises(UserError, match=r'"\$\{" in a defaults list is not closed'):
        plan_of(write("my.yaml", "task: linear\ndefaults: [{axes: '${'}]"))
