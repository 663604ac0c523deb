"""Licences by their Hub ids, and what in them stands against publishing a model. A guide, not legal advice."""

import re
from collections.abc import Iterator, Mapping

_OPEN = {
    *("apache-2.0", "mit", "bsd", "bsd-2-clause", "bsd-3-clause", "isc", "unlicense", "cc0-1.0", "odc-by", "pddl"),
    *("cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cdla-permissive-2.0", "afl-3.0"),
}
_SHARE_ALIKE = {"cc-by-sa-3.0", "cc-by-sa-4.0", "gpl-2.0", "gpl-3.0", "agpl-3.0", "lgpl-3.0", "mpl-2.0", "odbl"}
_RESTRICTED = {"cc-by-nc-4.0", "cc-by-nc-sa-4.0", "cc-by-nd-4.0", "cc-by-nc-nd-4.0"}
_OWN_TERMS = {"llama2", "llama3", "llama3.1", "llama3.2", "llama3.3", "llama4", "gemma", "openrail", "openrail++"}
_HUB_IDS = _OPEN | _SHARE_ALIKE | _RESTRICTED | _OWN_TERMS
# The first that matches a clause tells its terms. Those that ask only for credit have none.
_TERMS = {
    r"\bnd\b|no.?deriv": "forbids derived works",
    r"\bnc\b|non.?commercial|research.only": "forbids commercial use",
    r"proprietary|confidential|internal|private|rights.reserved": "is not open",
    r"\bsa\b|share.?alike|gpl|\bmpl\b|odbl": "asks that derived works keep it",
    r"llama|gemma|rail\b": "has terms of use that pass to derived models",
    r"\b(apache|mit|bsd|isc|unlicense|cc0|cc.by|odc.by|pddl|cdla.permissive|afl|public.domain)\b": "",
}
_KEPT = ("asks that derived works keep it", "has terms of use that pass to derived models", "forbids commercial use")


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.+]+", "-", text.lower()).strip("-.")


def hub_licence(text: str) -> dict[str, str]:
    """The card's metadata. The Hub refuses an id that it does not know."""
    name = {"apache-2": "apache-2.0", "apache-license-2.0": "apache-2.0", "cc0": "cc0-1.0"}.get(slug(text), slug(text))
    if not text.strip():
        return {}
    return (
        {"license": name} if name in _HUB_IDS else {"license": "other", "license_name": name.replace("+", "") or "own"}
    )


def licence_warnings(model_licence: str, sources: Mapping[str, str]) -> list[str]:
    """``sources`` holds the licence of each thing that the model was made from, by its description."""
    warnings = [] if model_licence.strip() else ["The model has no licence: card.licence is empty in domain.toml."]
    for source, licence in sources.items():
        if not licence.strip():
            warnings.append(f"The licence of {source} is not stated. Make sure that you may publish what it trained.")
        for clause, terms in _clauses(licence):
            if terms and not (terms in _KEPT and slug(clause) == slug(model_licence)):
                warnings.append(f'The licence of {source} ("{clause}") {terms}, which may conflict with publishing.')
    return warnings


def _clauses(licence: str) -> Iterator[tuple[str, str]]:
    for clause in filter(None, map(str.strip, licence.split(";"))):
        known = (terms for pattern, terms in _TERMS.items() if re.search(pattern, clause.lower()))
        yield clause, next(known, "is no known open licence")
