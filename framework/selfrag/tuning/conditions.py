"""The conditions under which one parameter of a trial leaves another with no effect."""

from collections.abc import Mapping
from typing import Any

from selfrag.decoding.signals import DEFAULT_WEIGHTS


def inactive(params: Mapping[str, Any]) -> set[str]:
    """The parameters that cannot change an answer, given the others."""
    weights = {*DEFAULT_WEIGHTS, "delta"}
    if params["k"] == 1:
        return {*weights, "selector", "beam"}
    names = set() if params["selector"] == "weights" else weights
    return names | {"beam"} if params.get("depth") == 1 else names
