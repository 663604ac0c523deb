"""What ``check`` finds in a domain's facts: those that contradict each other, and passages that contradict one."""

from dataclasses import replace
from functools import partial

from selfrag.decoding.facts import LIKELY
from selfrag.facts.reader import FACTS, read_facts
from selfrag.facts.verifier import Verifier
from selfrag.files import fingerprint
from selfrag.run import versions
from selfrag.run.cached import CONFLICT
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun
from selfrag.settings.fingerprints import stable
from selfrag.text.sentences import shortened

QUOTED_WORDS = 30
# Stored by the text's fingerprint, so a second check reads only the passages that have changed.
_CHECKED = replace(CONFLICT, name="checked", key=fingerprint)


def check_facts(components: Components) -> tuple[int, list[str]]:
    """Their number, and a warning for each likely contradiction. No critic is trained yet, so the NLI model decides."""
    if not (digest := components.indexes.facts_digest):
        return 0, []
    run, verifier = components.run, components.verifier()
    facts = read_facts(run.task.domain.folder / FACTS)
    texts, pairs, warnings = [*facts, *run.corpus.passages()], set[frozenset[str]](), list[str]()
    check = components.calls.wrap(_CHECKED, partial(_version, run, digest), verifier)
    for place, (passage, conflict) in enumerate(zip(texts, check([("", p.text) for p in texts]), strict=True)):
        if conflict and conflict.chance >= LIKELY and (pair := frozenset((passage.text, conflict.fact))) not in pairs:
            pairs.add(pair)
            what = (
                f'The fact "{passage.text}" ({passage.doc})'
                if place < len(facts)
                else f'A passage of {passage.place} ("{_disputed(verifier, passage.text, conflict.fact)}")'
            )
            warnings.append(f'{what} may contradict the fact "{conflict.fact}" ({conflict.source}).')
    return len(facts), warnings


def _version(run: StoredRun, facts_digest: str) -> str:
    """The index settings decide which facts come near a text."""
    return fingerprint(versions.fact_checks(run, facts_digest), stable(run.settings, "index"))


def _disputed(verifier: Verifier, text: str, fact: str) -> str:
    """The start of the sentence that is in dispute."""
    return shortened(next(sentence for sentence, near in verifier.near("", text) if near.text == fact), QUOTED_WORDS)
