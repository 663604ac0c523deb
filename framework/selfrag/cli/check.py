"""``selfrag check``"""

from typing import TYPE_CHECKING

from selfrag.cli import options

if TYPE_CHECKING:
    from selfrag.pipeline.checking import Findings

SHOWN = 20


def check(
    domain: options.DomainName,
    data: options.Data = None,
    profile: options.Profile = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Find a domain's faults before any training, and report retrieval recall and the time that a run will take.

    Exits 2 if a fault would stop a run or spoil its figures.
    """
    from selfrag.api import load_domain
    from selfrag.cli.output import say_json
    from selfrag.errors import DataError
    from selfrag.pipeline.checking import check_task
    from selfrag.settings.layers import parse_overrides

    found = check_task(load_domain(domain, trust_plugin_code=trust).task(data, profile, parse_overrides(changes or ())))
    if as_json:
        say_json(found)
    else:
        _show(found)
    if found.errors:
        raise DataError("\n".join(["Fix these, and check again.", *_shortened(found.errors)]))


def _show(found: "Findings") -> None:
    from selfrag.cli.output import say

    if found.questions:
        say(f"{found.documents:,} documents, {found.passages:,} passages")
        say(
            "questions: " + ", ".join(f"{split} {count or 'to be written'}" for split, count in found.questions.items())
        )
    for level, recall in (found.recall or {}).items():
        figures = ", ".join(f"top {k}: {share:.0f}%" for k, share in recall.at.items())
        say(f"recall of the gold {level}, on {recall.n} dev and train questions: {figures}")
    if found.recall == {}:
        say("recall: not measured, as no dev or train question has gold evidence")
    if found.minutes:
        say(f"a run will take about {max(round(found.minutes), 1)} minutes on this machine")
    if found.teacher_tokens:
        say(f"the teacher follows prompts/, and will use up to about {found.teacher_tokens:,} tokens")
    elif found.questions and found.trains and not found.teacher_reads_prompts:
        say("the teacher is gold data and small classifiers: it does not read prompts/. Set teacher.model to use them")
    if found.facts:
        say(f"{found.facts:,} facts, with {len(found.contradictions)} likely contradictions")
    for line in (*_shortened(found.contradictions), *_shortened(found.warnings)):
        say(f"warning: {line}")
    if not found.errors:
        say("Ready. Next: the same command with run in place of check.")


def _shortened(lines: tuple[str, ...]) -> list[str]:
    more = [f"and {len(lines) - SHOWN} more, which --json lists"] if len(lines) > SHOWN else []
    return [*lines[:SHOWN], *more]
