"""Released names, signatures, flags, settings, hooks, routes and JSON fields stay. New ones may be added."""

import json
import runpy
from copy import deepcopy
from functools import reduce
from pathlib import Path

import pytest

import selfrag

HERE = Path(__file__).parent
INTERFACE = runpy.run_path(HERE / "interface.py")
breaking_changes = INTERFACE["breaking_changes"]
each_format = pytest.mark.parametrize("format", sorted(path.name for path in HERE.glob("format_*")))


def released(format, name):
    return json.loads((HERE / format / f"{name}.json").read_text(encoding="utf-8"))


@each_format
def test_nothing_of_the_released_interface_is_gone_or_changed(format, cli, unpack):
    frozen = unpack("t5", format)
    present = INTERFACE["describe"](frozen.domain, frozen.run, frozen.settings, cli)
    assert breaking_changes(released(format, "interface"), present) == []


@each_format
def test_every_released_setting_is_accepted_with_its_released_value(format, unpack):
    domain, settings = selfrag.load_domain(unpack("t5", format).domain), released(format, "settings")
    for name, value in settings.items():
        domain.task(profile="laptop", overrides={name: value})
    domain.task(profile="laptop", overrides=settings)
    with pytest.raises(selfrag.SelfRAGError, match="no_such_setting"):
        domain.task(profile="laptop", overrides={"decoding.no_such_setting": 1})


@pytest.mark.parametrize(
    "path",
    [
        ("python", "adapt"),
        ("python", "Run", "methods", "tune", "parameters", "trials"),
        ("python", "Answer", "attributes", "segments.passage.doc"),
        ("python", "export()", "attributes", "files"),
        ("commands", "refresh"),
        ("commands", "ask", "parameters", "--trace"),
        ("hooks", "verify"),
        ("routes", "GET /about"),
        ("routes", "POST /ask", "parameters", "weights.w_sup"),
        ("routes", "POST /ask", "responses", "200", "segments.marks"),
        ("json", "ask", ".trace[].candidates[].lost"),
    ],
    ids=" ".join,
)
def test_a_removal_is_a_breaking_change_and_an_addition_is_not(path):
    whole = released("format_1", "interface")
    reduced = deepcopy(whole)
    parent = reduce(dict.get, path[:-1], reduced)
    parent.remove(path[-1]) if isinstance(parent, list) else parent.pop(path[-1])
    assert breaking_changes(whole, reduced) == [f"{' > '.join(path)} is gone"]
    assert breaking_changes(reduced, whole) == []


@pytest.mark.parametrize(
    ("replacement", "change"),
    [
        (lambda name, *, trust_plugin_code=True: None, "trust_plugin_code > default was False, and is True"),
        (lambda name, data, *, trust_plugin_code=False: None, "data is new and required"),
        (lambda data=None, name=None, *, trust_plugin_code=False: None, "name > position was 0, and is 1"),
        (lambda name, /, *, trust_plugin_code=False: None, "name > by_name was True, and is False"),
        (lambda folder=None, *, trust_plugin_code=False: None, "name is gone"),
        (lambda name=None, data=None, trust_plugin_code=False: None, None),
    ],
)
def test_a_signature_may_only_accept_more(replacement, change):
    before = released("format_1", "interface")["python"]["load_domain"]
    after = {"parameters": INTERFACE["signature"](replacement)}
    assert breaking_changes(before, after) == ([f"parameters > {change}"] if change else [])
