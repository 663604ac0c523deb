"""Conversational query rewriting: a follow-up becomes a standalone question, with no generator.

A small model rewrites badly. So the search itself finds the passage that fits both the question and the conversation,
and the question gains the earlier words that this passage has. One that finds its own subject gains nothing.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag.decoding.protocols import Rerank, Retriever
from selfrag.records import Answer, Event, Hit, Passage, Query, Segment, Turn
from selfrag.settings.schema import DecodingSettings
from selfrag.text import references
from selfrag.text.references import CONTEXT_WORDS, refers_back, subject_terms, with_context
from selfrag.text.refusals import is_refusal
from selfrag.text.small_talk import REPLIES, small_talk_kind, without_small_talk
from selfrag.text.words import coverage, terms

ASKING = "Which do you mean: "
CHARACTERS_PER_TOKEN = 4
ALONE, JOINED, DEPTH = 8, 5, 30  # hits weighed for the question, and for it with the user's turns; hits of a turn
# In the reranker's logits: what a passage earns by being the best hit of every earlier text.
AFFINITY, AFFINITY_AFTER_PRONOUN = 10.0, 14.0
SURE = 2.0  # a question whose best passage has this logit has found something by itself
CLOSE = 3.0  # a passage within this much of the best is a rival reading of the question
QUOTED = 0.5  # the share of the last answer's bigrams that its passage has
RECENCY, SUGGESTED = 0.7, 1
_SOURCES = re.compile(r"\n\s*(?:\W*sources?\W*\n|\[\d+\] \S|doubtful: )", re.IGNORECASE)
_ORDINALS = {"first": 0, "former": 0, "second": 1, "third": 2, "last": -1, "latter": -1}


@dataclass(frozen=True)
class Standalone:
    """A question that needs no history. ``events`` tell how it came about.

    ``suggested`` are the passages that fit the conversation best, and ``kept`` is that of the last answer: they are
    read even if the question's own search misses them. ``said`` is what the answer must not repeat. One that is
    ``settled`` replies to a clarifying question. ``part`` is its wording as a part of a longer question.
    """

    query: Query
    events: tuple[Event, ...] = ()
    kept: Passage | None = None
    said: str = ""
    settled: bool = False
    part: str = ""
    suggested: tuple[Passage, ...] = ()

    @property
    def to_read(self) -> tuple[Passage, ...]:
        return (self.kept, *self.suggested) if self.kept else self.suggested


@dataclass(frozen=True)
class Conversation:
    """The user's earlier questions, oldest first, and the reply to the last of them."""

    questions: tuple[str, ...]
    answer: str

    @classmethod
    def of(cls, history: Sequence[Turn], tokens: int) -> "Conversation":
        """From the latest turns that fit in ``tokens``, of which none takes more than half. Small talk is skipped."""
        room, questions, answer = tokens * CHARACTERS_PER_TOKEN, list[str](), ""
        for turn in reversed(history):
            text = turn.content[: tokens * CHARACTERS_PER_TOKEN // 2]
            if (room := room - len(text)) < 0:
                break
            if turn.role == "assistant":
                answer = answer if questions else re.sub(r" ?\[\d+\]", "", _SOURCES.split(text)[0]).strip()
            elif asked := without_small_talk(text):
                questions.append(asked)
            elif not questions:
                answer = ""
        return cls(tuple(reversed(questions)), "" if is_refusal(answer) else answer)

    @property
    def last_whole(self) -> int:
        """The index of the last question that is neither a fragment nor a request for more."""
        leaning = [references.fragment_of(text) or references.asks_for_more(text) for text in self.questions]
        return max((index for index, leans in enumerate(leaning) if not leans), default=len(leaning) - 1)


def small_talk_answer(query: Query, w: DecodingSettings) -> Answer | None:
    """A fixed reply to a message that asks nothing of the documents."""
    if not (w.small_talk and (kind := small_talk_kind(query.text))):
        return None
    segment = Segment(REPLIES[kind], False, None, None, None)
    event = Event("no-search", f"Saw no need for a search: the message is small talk ({kind}).", segment=0)
    return Answer(segment.text, False, 1.0, 0.0, (segment,), trace=(event,))


@dataclass(frozen=True)
class FollowUps:
    """``retriever`` should be quick, with no reranker. With no ``rerank``, its own scores stand in."""

    retriever: Retriever
    rerank: Rerank | None
    history_tokens: int

    def standalone(self, query: Query) -> Standalone:
        alone = replace(query, history=())
        conversation = Conversation.of(query.history, self.history_tokens)
        if not conversation.questions:
            return Standalone(alone)
        alone = replace(alone, text=without_small_talk(query.text) or query.text)
        result = self._rewritten(alone, conversation)
        note = "The question stands alone." if result.query == alone else "Rewrote the follow-up to stand alone."
        return replace(result, events=(Event("follow-up", note, result.query.text),))

    def _rewritten(self, query: Query, conversation: Conversation) -> Standalone:
        text, last = query.text, conversation.questions[conversation.last_whole]
        if choice := _choice(text, conversation.answer):
            return Standalone(replace(query, text=with_context(conversation.questions[-1], choice)), settled=True)
        kept = self._last_passage(query, conversation)
        if references.asks_for_more(text):
            before = Conversation(conversation.questions[: conversation.last_whole], conversation.answer)
            if before.questions and refers_back(last):
                last = self._in_context(replace(query, text=last), before, kept)[0]
            subject = " ".join(references.subject_words(last).values())
            return Standalone(replace(query, text=with_context(text, subject)), (), kept, conversation.answer)
        if (fragment := references.fragment_of(text)) and (swapped := self._swapped(query, last, fragment, kept)):
            return Standalone(replace(query, text=swapped))
        completed, fitting = self._in_context(query, conversation, kept)
        stays = kept and refers_back(text) and terms(completed) - terms(text) <= terms(kept.content)
        said = conversation.answer if references.asks_what_else(text) else ""
        query, kept = replace(query, text=completed), kept if stays else None
        return Standalone(query, kept=kept, said=said, suggested=fitting[:SUGGESTED])

    def _search(self, query: Query, *texts: str) -> list[list[Hit]]:
        return self.retriever.retrieve([replace(query, text=text) for text in texts], DEPTH)

    def _last_passage(self, query: Query, conversation: Conversation) -> Passage | None:
        """A history holds only text, so the passage is found again by the words that the last answer took from it."""
        if not (answer := conversation.answer):
            return None
        (hits,) = self._search(query, f"{conversation.questions[-1]} {answer}")
        opening = " ".join(answer.split()[:30])
        best = max(hits[:JOINED], key=lambda hit: coverage(opening, hit.passage.content), default=None)
        return best.passage if best and coverage(opening, best.passage.content) >= QUOTED else None

    def _swapped(self, query: Query, last: str, fragment: str, kept: Passage | None) -> str:
        """The last question, asked of the fragment. It replaces the old subject if it names another in a heading."""
        before, after = self._search(query, last, f"{last} {fragment}")
        old = kept or (before[0].passage if before else None)
        new = next((hit.passage for hit in after if terms(fragment) <= terms(hit.passage.heading)), None)
        replaced = terms(old.heading) - terms(new.content) if old and new else set()
        return references.with_fragment(last, fragment, replaced)

    def _in_context(
        self, query: Query, conversation: Conversation, kept: Passage | None
    ) -> tuple[str, tuple[Passage, ...]]:
        """The question with any words that it leaves out, and the passages that fit it and the conversation."""
        text, questions = query.text, conversation.questions
        earlier = list(filter(None, (questions[-1], " ".join(questions), conversation.answer)))
        alone, joined, *by_turn = self._search(query, text, " ".join([text, *questions]), *earlier)
        pool = {hit.passage.id: hit.passage for hit in (*alone[:ALONE], *joined[:JOINED])}
        if not pool:
            return text, ()
        if self.rerank:
            scores = dict(zip(pool, self.rerank([(text, each.content) for each in pool.values()]), strict=True))
        else:
            scores = {key: AFFINITY * (_shares(alone).get(key, 0.0) - 1) for key in pool}
        shares, leans = list(map(_shares, by_turn)), refers_back(text)

        def fit(passage: Passage) -> float:
            affinity = sum(each.get(passage.id, 0.0) for each in shares) / len(shares)
            affinity = max(affinity, float(bool(leans and kept and kept.doc == passage.doc)))
            return scores[passage.id] + affinity * (AFFINITY_AFTER_PRONOUN if leans else AFFINITY)

        fitting = tuple(sorted(pool.values(), key=fit, reverse=True))
        best, own = fitting[0], max(pool.values(), key=lambda passage: scores[passage.id])
        if not leans and _changes_subject(text, best, own, scores[own.id]):
            return text, fitting
        words, named = _context(text, conversation, best, list(pool.values()))
        rivals = [each for each in pool.values() if scores[each.id] >= scores[best.id] - CLOSE]
        is_clear = scores[best.id] >= SURE and all(terms(words) & terms(each.content) for each in rivals)
        if not words or (not leans and (is_clear or (best == own and scores[own.id] >= SURE and not named))):
            return text, fitting
        if named:
            return references.with_antecedent(text, words, " | ".join(earlier)), fitting
        return with_context(text, words), fitting


def _shares(hits: Sequence[Hit]) -> dict[str, float]:
    """Each hit's score, as a share of the best one's."""
    return {hit.passage.id: hit.score / hits[0].score for hit in hits if hits[0].score > 0}


def _changes_subject(question: str, best: Passage, own: Passage, own_score: float) -> bool:
    """``best`` fits the conversation as well as the question, and ``own`` the question alone."""
    asked = subject_terms(question)
    lacking = asked - terms(best.content)
    if lacking & terms(own.content if own_score >= SURE else own.heading):
        return True
    return len(lacking) > 2 * len(asked) / 3


def _context(question: str, conversation: Conversation, best: Passage, pool: Sequence[Passage]) -> tuple[str, bool]:
    """The earlier words that lead to the passage, and whether they name its subject, as its heading does."""
    asked, content = terms(question), terms(best.content)
    heard = terms(" ".join([*conversation.questions, conversation.answer * references.names_a_person(question)]))
    levels = (terms(level) for level in best.heading.split(" > "))
    heading = {term for level in levels if len(level & (heard | asked)) >= len(level) / 2 for term in level & heard}
    spellings, weights = dict[str, str](), Counter[str]()
    for age, text in enumerate(reversed(conversation.questions)):
        for key, word in references.subject_words(text).items():
            spellings.setdefault(key, word)
            weights[key] += RECENCY**age  # type: ignore[assignment]
    for key, word in references.subject_words(conversation.answer).items():
        if key in spellings or set(key.split()) <= heading:
            spellings.setdefault(key, word)
            weights[key] += RECENCY  # type: ignore[assignment]
    found = [key for key in spellings if set(key.split()) <= content and not set(key.split()) <= asked]
    named = [key for key in found if set(key.split()) <= heading]
    others = [terms(passage.content) for passage in pool if passage.doc != best.doc]

    def rarity(key: str) -> float:
        return 1 - sum(set(key.split()) <= each for each in others) / (len(others) + 1)

    chosen = sorted(named or found, key=lambda key: -weights[key] * rarity(key))[:CONTEXT_WORDS]
    return " ".join(word for key, word in spellings.items() if key in chosen), bool(named)


def _choice(reply: str, clarification: str) -> str:
    """The option that a reply to a clarifying question picks, by name or by its place; empty if it asks anew."""
    if not clarification.startswith(ASKING):
        return ""
    options = re.split(", | or ", clarification.removeprefix(ASKING).partition("?\n")[0].rstrip("?"))
    said, offered = terms(reply), terms(" ".join(options))
    place = next((index for word, index in _ORDINALS.items() if said - {"one"} == terms(word)), None)
    if place is not None and place < len(options):
        return options[place]
    if not said & offered or len(subject_terms(reply) - offered) > 1:
        return ""
    return max(options, key=lambda option: (len(said & terms(option)), -len(terms(option))))
