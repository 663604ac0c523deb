"""Self-search (SSRL, Fan et al. 2025): answer from memory in five steps, and fall back to Self-RAG when unsure."""

import re
from statistics import fmean

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.segments import SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.confidence import confidence
from selfrag.self_search.examples import best_window
from selfrag.self_search.rules import RuleResult, judge
from selfrag.self_search.steps import CONCEPTS, MEMORY, parse, render, revision
from selfrag.strategies.plans import Episode, Plan, Thresholds, cited

_CITATION = re.compile(r" ?\[\d[\d ,–-]*\]")


def self_search(episode: Episode, _: Thresholds) -> Plan[Decoded]:
    tools, question = episode.tools, episode.query.text
    if episode.query.filter and not tools.self_search.real_search:
        episode.log("fallback", "Memory cannot keep to a filter, so the index is searched.")
        return episode.delegated((yield from episode.call(tools.self_rag, episode.query)))
    passages, prefix = (yield from _real_evidence(episode)) if tools.self_search.real_search else ([], "")
    passes: list[tuple[float, SelfSearchOutput, SelfSearchRequest]] = []
    request = SelfSearchRequest(question, prefix)
    while len(passes) < tools.self_search.passes and (passages or not tools.self_search.real_search):
        output, results = yield from _pass(episode, request, len(passes) + 1)
        passes.append((fmean(result.score for result in results), output, request))
        if not (faults := [result.fault for result in results if result.failed]):
            break
        request = SelfSearchRequest(revision(question, parse(output.text).answer, faults), prefix)
    answer_confidence, text = 0.0, ""
    if passes:
        rules, output, request = max(passes, key=lambda row: row[0])
        answer_confidence, text = (
            confidence(tools.signal, rules, output, None),
            _CITATION.sub("", parse(output.text).answer),
        )
        # Agreement can only lower the confidence, so a sample is drawn only where it could matter.
        if "agreement" in tools.signal and answer_confidence >= tools.self_search.fallback_below:
            sampled = yield from episode.call(tools.recall, SelfSearchRequest(request.instruction, prefix, seed=0))
            episode.tokens += sampled.tokens
            answer_confidence = confidence(tools.signal, rules, output, sampled)
    if text and answer_confidence >= max(tools.self_search.fallback_below, tools.weights.abstain_below):
        source = "the search result" if passages else "memory, with no search"
        episode.log("recalled", f"Answered from {source}: confidence is {answer_confidence:.2f}, by {tools.signal}.")
        return (yield from episode.finish([cited(text, passages)], [answer_confidence], from_memory=not passages))
    episode.log(
        "fallback", f"Confidence is {answer_confidence:.2f}, by {tools.signal}, so Self-RAG searches the index."
    )
    return episode.delegated((yield from episode.call(tools.self_rag, episode.query)))


def _pass(episode: Episode, request: SelfSearchRequest, number: int) -> Plan[tuple[SelfSearchOutput, list[RuleResult]]]:
    output = yield from episode.call(episode.tools.recall, request)
    episode.tokens += output.tokens
    results = judge(episode.query.text, parse(output.text), episode.tools.verify)
    failed = ", ".join(result.rule for result in results if result.failed) or "none"
    episode.log("recall", f"Pass {number}. Rules that failed: {failed}.", drafted=output.text)
    return output, results


def _real_evidence(episode: Episode) -> Plan[tuple[list[Passage], str]]:
    """Sim-to-real: the model's own first steps, followed by a search result in the place of its evidence."""
    recalled = yield from episode.call(episode.tools.recall, SelfSearchRequest(episode.query.text))
    episode.tokens += recalled.tokens
    if not (hits := (yield from episode.search())):
        return [], ""
    steps, passage = parse(recalled.text), hits[0].passage
    evidence = best_window(passage.text, episode.query.text, episode.tools.self_search.answer_words)
    return [passage], render([steps[CONCEPTS], steps[MEMORY], evidence, ""])
