"""What ``check`` finds in a domain's facts: those that contradict each other, and passages that contradict one."""

from selfrag.decoding.facts import LIKELY
from selfrag.facts.reader import FACTS, read_facts
from selfrag.facts.verifier import Verifier
from selfrag.progress import meter
from selfrag.run.components import Components
from selfrag.text.sentences import shortened

AT_ONCE, QUOTED_WORDS = 64, 30


def check_facts(components: Components) -> tuple[int, list[str]]:
    """Their number, and a warning for each likely contradiction. No critic is trained yet, so the NLI model decides."""
    if not components.indexes.facts_digest:
        return 0, []
    facts, verifier, warnings = (
        read_facts(components.run.task.domain.folder / FACTS),
        components.verifier(),
        list[str](),
    )
    texts, pairs = [*facts, *components.run.corpus.passages()], set[frozenset[str]]()
    with meter("checking facts", len(texts)) as advance:
        for start in range(0, len(texts), AT_ONCE):
            part = texts[start : start + AT_ONCE]
            for place, (passage, conflict) in enumerate(
                zip(part, verifier([("", p.text) for p in part]), strict=True), start
            ):
                if (
                    conflict
                    and conflict.chance >= LIKELY
                    and (pair := frozenset((passage.text, conflict.fact))) not in pairs
                ):
                    pairs.add(pair)
                    what = (
                        f'The fact "{passage.text}" ({passage.doc})'
                        if place < len(facts)
                        else f'A passage of {passage.place} ("{_disputed(verifier, passage.text, conflict.fact)}")'
                    )
                    warnings.append(f'{what} may contradict the fact "{conflict.fact}" ({conflict.source}).')
            advance(len(part))
    return len(facts), warnings


def _disputed(verifier: Verifier, text: str, fact: str) -> str:
    """The start of the sentence that is in dispute."""
    return shortened(next(sentence for sentence, near in verifier.near("", text) if near.text == fact), QUOTED_WORDS)
