"""Self-search (SSRL, Fan et al. 2025): answer from memory in five steps, and fall back to Self-RAG when unsure."""

import re
from statistics import fmean

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.segments import SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.confidence import confidence
from selfrag.self_search.examples import best_window
from selfrag.self_search.rules import Verdict, judge
from selfrag.self_search.steps import CONCEPTS, MEMORY, parse, render, revision
from selfrag.strategies.plans import Attempt, Plan, Thresholds, cited

_CITATION = re.compile(r" ?\[\d[\d ,–-]*\]")


def self_search(attempt: Attempt, _: Thresholds) -> Plan[Decoded]:
    tools, question = attempt.tools, attempt.query.text
    if attempt.query.filter and not tools.self_search.real_search:
        attempt.tell("fallback", "Memory cannot keep to a filter, so the index is searched.")
        return attempt.hand_over((yield from attempt.call(tools.self_rag, attempt.query)))
    read, lead = (yield from _real_evidence(attempt)) if tools.self_search.real_search else ([], "")
    passes: list[tuple[float, SelfSearchOutput, SelfSearchRequest]] = []
    reminder = SelfSearchRequest(question, lead)
    while len(passes) < tools.self_search.passes and (read or not tools.self_search.real_search):
        said, verdicts = yield from _pass(attempt, reminder, len(passes) + 1)
        passes.append((fmean(verdict.score for verdict in verdicts), said, reminder))
        if not (faults := [verdict.fault for verdict in verdicts if verdict.failed]):
            break
        reminder = SelfSearchRequest(revision(question, parse(said.text).answer, faults), lead)
    sure, text = 0.0, ""
    if passes:
        rules, said, reminder = max(passes, key=lambda row: row[0])
        sure, text = confidence(tools.signal, rules, said, None), _CITATION.sub("", parse(said.text).answer)
        # Agreement can only lower the confidence, so a sample is drawn only where it could matter.
        if "agreement" in tools.signal and sure >= tools.self_search.fallback_below:
            sampled = yield from attempt.call(tools.recall, SelfSearchRequest(reminder.instruction, lead, seed=0))
            attempt.tokens += sampled.tokens
            sure = confidence(tools.signal, rules, said, sampled)
    if text and sure >= max(tools.self_search.fallback_below, tools.weights.abstain_below):
        source = "the search result" if read else "memory, with no search"
        attempt.tell("recalled", f"Answered from {source}: confidence is {sure:.2f}, by {tools.signal}.")
        return attempt.conclude([cited(text, read)], [sure], from_memory=not read)
    attempt.tell("fallback", f"Confidence is {sure:.2f}, by {tools.signal}, so Self-RAG searches the index.")
    return attempt.hand_over((yield from attempt.call(tools.self_rag, attempt.query)))


def _pass(attempt: Attempt, reminder: SelfSearchRequest, number: int) -> Plan[tuple[SelfSearchOutput, list[Verdict]]]:
    said = yield from attempt.call(attempt.tools.recall, reminder)
    attempt.tokens += said.tokens
    verdicts = judge(attempt.query.text, parse(said.text), attempt.tools.verify)
    failed = ", ".join(verdict.rule for verdict in verdicts if verdict.failed) or "none"
    attempt.tell("recall", f"Pass {number}. Rules that failed: {failed}.", drafted=said.text)
    return said, verdicts


def _real_evidence(attempt: Attempt) -> Plan[tuple[list[Passage], str]]:
    """Sim-to-real: the model's own first steps, followed by a search result in the place of its evidence."""
    own = yield from attempt.call(attempt.tools.recall, SelfSearchRequest(attempt.query.text))
    attempt.tokens += own.tokens
    if not (hits := (yield from attempt.search())):
        return [], ""
    steps, passage = parse(own.text), hits[0].passage
    evidence = best_window(passage.text, attempt.query.text, attempt.tools.self_search.answer_words)
    return [passage], render([steps[CONCEPTS], steps[MEMORY], evidence, ""])
