"""Follow-ups and small talk, for the strategies that read one question alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from selfrag.decoding.beam import Decoded
from selfrag.decoding.follow_ups import small_talk_answer
from selfrag.records import Query
from selfrag.strategies.plans import Thresholds, Tools

Decode = Callable[[Sequence[Query], Tools, Thresholds], list[Decoded]]


def conversing(decode: Decode) -> Decode:
    """``decode`` gets standalone questions, and no small talk."""

    def in_conversation(queries: Sequence[Query], tools: Tools, thresholds: Thresholds) -> list[Decoded]:
        replies = [small_talk_answer(query, tools.weights) for query in queries]
        asked = [query for query, reply in zip(queries, replies, strict=True) if not reply]
        questions = tools.decoder.standalone(asked, tools.weights)
        answers = (
            replace(decoded, answer=replace(decoded.answer, trace=(*question.events, *decoded.answer.trace)))
            for question, decoded in zip(
                questions, decode([q.query for q in questions], tools, thresholds), strict=True
            )
        )
        return [Decoded(r, 0, 0, q.text) if r else next(answers) for q, r in zip(queries, replies, strict=True)]

    return in_conversation
