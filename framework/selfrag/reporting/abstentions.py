"""Why a model gave no answer, read from the trace and put in words."""

from selfrag.records import Answer, Option
from selfrag.text.refusals import is_refusal

IRRELEVANT_BELOW = 0.25
# A small model finds good passages irrelevant too, so the confidence, which counts the search's score, must agree.
UNANSWERED_BELOW = 0.2
# Steps of a trace that settle the matter, whatever the search found.
_DECIDED = {
    "feedback": "An accepted correction says that this question has no answer here.",
    "clarify": "The question could mean several things.",
}


def why_abstained(answer: Answer, *, filtered: bool = True) -> str:
    """It says that the documents seem to lack the answer only where the search or the model found so.

    ``filtered`` is false if the question is known to have had no filter.
    """
    actions = {event.action for event in answer.trace}
    if reason := next((reason for action, reason in _DECIDED.items() if action in actions), ""):
        return reason
    candidates = [option for event in answer.trace for option in event.candidates]
    if answer.confidence > 0 or any(not option.lost and option.text for option in candidates):
        return _withheld(answer.confidence, [option for option in candidates if not option.lost])
    if "search" in actions and not answer.nearest:
        advice = ", or no filter: its value must match exactly, in case too" if filtered else ""
        return f"The search found no passage. Try other words{advice}."
    if drafts := [option for option in candidates if option.lost and option.text and not is_refusal(option.text)]:
        return f"No answer that the model drafted passed the checks. The best was rejected because {drafts[0].lost}."
    if answer.nearest:
        return "The model read the nearest passages, and found no answer in them."
    return "The model had nothing to say, and did not search the documents."


def _withheld(confidence: float, chosen: list[Option]) -> str:
    why = f"its confidence ({confidence:.2f}) is under the threshold for answering"
    if conflict := next((o.conflict for o in chosen if o.conflict and o.conflict.chance >= 0.5), None):
        return f'The best answer was withheld: it may contradict the verified fact "{conflict.fact}", so {why}.'
    relevance = [option.relevance for option in chosen if option.relevance is not None]
    if relevance and max(relevance) < IRRELEVANT_BELOW and confidence < UNANSWERED_BELOW:
        return f"The documents do not seem to answer this. The best answer has no relevant passage, and {why}."
    return f"The best answer was withheld: {why}."
