"""The frozen values that cross package borders."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self

from selfrag.text.highlight import supporting_spans
from selfrag.tokens import Group

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")

# Exact matches that must all hold. A key is "doc" or a key of a passage's ``meta``.
Filter = dict[str, str]
# A filter key that no user writes. It lists, by spaces, the ids of passages that a search must skip.
HIDDEN = "selfrag:hidden"


@dataclass(frozen=True, slots=True)
class Document:
    """Plain text. A blank line ends a paragraph, "# Words" on its own line is a heading, a form feed ends a page."""

    id: str
    text: str
    title: str = ""
    url: str | None = None
    meta: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of a document. Its id depends on its document's id and its own content, not on its position."""

    id: str
    doc: str
    title: str
    text: str
    url: str | None = None
    page: int | None = None
    section: str | None = None
    meta: dict[str, str] = field(default_factory=dict)
    terms: str = ""  # more words to find it by, from the plugin; only the index reads them

    @property
    def heading(self) -> str:
        """The title and section, as models and indexes read them."""
        return " > ".join(part for part in (self.title, self.section) if part)

    @property
    def content(self) -> str:
        """The heading above the text, as in the wire format."""
        return f"{self.heading}\n{self.text}"

    @property
    def place(self) -> str:
        """Where a reader finds it."""
        return ", ".join(part for part in (self.doc, self.page and f"page {self.page}", self.url) if part)

    def citation(self) -> dict[str, Any]:
        """The fields shown to users, less those that are unknown."""
        return {key: value for key, value in asdict(self).items() if key not in ("meta", "terms") and value is not None}


@dataclass(frozen=True, slots=True)
class Turn:
    """An earlier message of a conversation."""

    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Query:
    """A search query: plain words, never query syntax. An index ignores ``history``, the turns before it."""

    text: str
    filter: Filter = field(default_factory=dict)
    history: tuple[Turn, ...] = ()


@dataclass(frozen=True, slots=True)
class Question:
    """No answers means unanswerable. ``doc``, ``evidence`` and ``gold`` never steer a search on dev or test."""

    id: str
    text: str
    answers: tuple[str, ...] = ()
    doc: str | None = None
    evidence: tuple[str, ...] = ()
    filter: Filter = field(default_factory=dict)
    split: Split | None = None
    gold: tuple[str, ...] = ()  # ids of the passages that hold the evidence, best first; the corpus stage finds them
    synthetic: bool = False

    @property
    def history(self) -> tuple[Turn, ...]:
        return ()

    @property
    def query(self) -> Query:
        """What a system is given when it is asked this."""
        return Query(self.text, self.filter, self.history)

    def after(self, history: tuple[Turn, ...]) -> "Question":
        """The same question, asked after these turns."""
        values = {each.name: getattr(self, each.name) for each in fields(Question)}
        return FollowUp(**values, history=history) if history else Question(**values)


@dataclass(frozen=True, slots=True)
class FollowUp(Question):
    """A question with earlier turns. ``Question`` has no such field, as stored fingerprints cover all its fields."""

    history: tuple[Turn, ...] = ()


@dataclass(frozen=True, slots=True)
class Conflict:
    """A verified fact, and the probability that some text contradicts it."""

    fact: str
    source: str
    chance: float


@dataclass(frozen=True, slots=True)
class Hit:
    passage: Passage
    score: float
    rank_score: float = 0.0  # ``score`` scaled to 0-1 over everything that the retriever considered
    conflict: Conflict | None = None
    first_stage_score: float | None = None  # where the critic reranked it


@dataclass(frozen=True, slots=True)
class Evidence:
    """A passage's best ``sentence`` for a question, a ``quote`` around it, and the reranker's logit."""

    sentence: str
    quote: str
    score: float
    scores: tuple[float, ...] = ()  # of all its sentences


@dataclass(frozen=True, slots=True)
class Case:
    """One input for a teacher or a critic to label. A field that its token group does not see stays empty.

    Retrieve sees the instruction and, after the first segment, the text so far, the current passage and the sentence.
    IsRel sees the instruction and passage, IsSup all four, and IsUse the instruction and the whole answer, in
    ``sentence``.
    """

    group: Group
    instruction: str
    passage: str = ""
    preceding: str = ""
    sentence: str = ""
    gold: str | None = None  # the token that follows from gold data, where one does


@dataclass(frozen=True, slots=True)
class Segment:
    """A piece of an answer. ``retrieved`` says whether it rests on a passage, newly found or kept from the last."""

    text: str
    retrieved: bool
    relevance: float | None
    support: float | None
    passage: Passage | None
    other_passages: tuple[Passage, ...] = ()

    @property
    def passages(self) -> tuple[Passage, ...]:
        """All that it cites. ``passage`` is the first."""
        return (self.passage, *self.other_passages) if self.passage else ()


@dataclass(frozen=True, slots=True)
class Option:
    """A candidate segment in a trace. ``lost`` says why it was rejected, and is empty for the one that was chosen.

    ``score`` is that of the best answer that includes it, ``fluency`` its mean token probability, and ``rank`` its
    passage's retrieval score, from 0 to 1. ``other_signals`` holds the selection signals that have no field of their
    own; in JSON they stand beside the fields.
    """

    text: str
    passage: Passage | None
    lost: str = ""
    score: float | None = None
    fluency: float | None = None
    relevance: float | None = None
    support: float | None = None
    utility: float | None = None
    rank: float | None = None
    conflict: Conflict | None = None
    other_signals: dict[str, float | None] = field(default_factory=dict, hash=False)

    def with_signals(self, values: Mapping[str, float | None]) -> Self:
        own: dict[str, Any] = {name: value for name, value in values.items() if hasattr(self, name)}
        return replace(self, **own, other_signals={name: values[name] for name in values if name not in own})

    def value_of(self, name: str) -> float | None:
        """The score, the fluency or a selection signal; None if this candidate has no such value."""
        return getattr(self, name, self.other_signals.get(name))


@dataclass(frozen=True, slots=True)
class Event:
    """One step of a trace: ``action`` names its kind, and ``note`` describes it.

    ``segment`` is the index of the answer's segment that it led to, if any. A correction has ``drafted`` and
    ``corrected``.
    """

    action: str
    note: str
    query: str = ""
    segment: int | None = None
    candidates: tuple[Option, ...] = ()
    conflict: Conflict | None = None
    drafted: str = ""
    corrected: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    """``answer`` is empty when the model abstained, and ``nearest`` then holds the best passages that it found.

    ``confidence`` is the chance that the answer is right, as calibrated on dev. ``utility`` runs from -1 to 1.
    ``alternatives`` are the other answers on the front of the ``pareto`` selector. An answer ``from_memory`` was
    recalled by self-search, and cites nothing. Where a question could mean any of several ``choices``, the model
    abstains with a ``clarification`` that asks which. ``missing`` has the parts of a question that found no answer.
    """

    answer: str
    abstained: bool
    confidence: float
    utility: float
    segments: tuple[Segment, ...] = ()
    nearest: tuple[Passage, ...] = ()
    alternatives: tuple["Answer", ...] = ()
    trace: tuple[Event, ...] = field(default=(), repr=False)
    from_memory: bool = False
    clarification: str = ""
    choices: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @property
    def missing_note(self) -> str:
        """The sentence with which ``answer`` ends if a part is missing. It is in no segment."""
        parts = " or ".join(f'"{part.rstrip("?")}"' for part in self.missing)
        return parts and f"I found no answer to {parts}."

    def to_dict(self) -> dict[str, Any]:
        """The form that ``selfrag ask --json`` prints."""
        return {
            **asdict(replace(self, segments=(), nearest=(), alternatives=(), trace=())),
            "segments": list(map(_cited, self.segments)),
            "nearest": [passage.citation() for passage in self.nearest],
            "alternatives": [other.to_dict() for other in self.alternatives],
            "trace": [{**asdict(e), "candidates": list(map(_cited, e.candidates))} for e in self.trace],
        }


def _cited(segment: Segment | Option) -> dict[str, Any]:
    passage, row = segment.passage, asdict(segment)
    marks = [list(span) for span in supporting_spans(segment.text, passage.text)] if passage else []
    other_signals = row.pop("other_signals", {})
    if isinstance(segment, Segment):
        del row["other_passages"]
        row["passages"] = [each.citation() for each in segment.passages]
    return {**row, **other_signals, "passage": passage and passage.citation(), "marks": marks}


def user_filter(filter: Filter) -> Filter:
    """The part of a filter that a user could have given."""
    return {key: value for key, value in filter.items() if key != HIDDEN}


def question_from_row(row: dict[str, Any]) -> Question:
    """Rebuild a question from its stored JSON row."""
    values = {**row, **{key: tuple(row[key]) for key in ("answers", "evidence", "gold")}}
    history = tuple(Turn(**turn) for turn in values.pop("history", ()))
    return Question(**values).after(history)
