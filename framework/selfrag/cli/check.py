"""``selfrag check``"""

from typing import TYPE_CHECKING, Annotated

import typer

from selfrag.cli import options

if TYPE_CHECKING:
    from selfrag.commands.check import Findings
    from selfrag.commands.show_file import ShownFile

SHOWN = 20


def check(
    domain: options.DomainName,
    data: options.Data = None,
    profile: options.Profile = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
    show: Annotated[
        str | None, typer.Option(metavar="FILE", help="Print this file's passages as the model will see them.")
    ] = None,
) -> None:
    """Find a domain's faults before any training, and report retrieval recall and the time that a run will take.

    Exits 2 if a fault would stop a run or spoil its metrics.
    """
    from selfrag.api import load_domain
    from selfrag.cli.output import say_json
    from selfrag.errors import DataError
    from selfrag.settings.layers import parse_overrides

    task = load_domain(domain, trust_plugin_code=trust).task(data, profile, parse_overrides(changes or ()))
    if show is not None:
        from selfrag.commands.show_file import show_file

        (say_json if as_json else _show_passages)(show_file(task, show))
        return
    from selfrag.commands.check import check_task

    findings = check_task(task)
    if as_json:
        say_json(findings)
    else:
        _show(findings)
    if findings.errors:
        raise DataError("\n".join(["Fix these, and check again.", *_shortened(findings.errors)]))


def _show_passages(shown: "ShownFile") -> None:
    from selfrag.cli.output import say
    from selfrag.corpus.build import describe_unread

    for number, passage in enumerate(shown.passages, 1):
        say(f"--- passage {number} of {len(shown.passages)}: {passage.place}\n{passage.content}\n")
    for line in describe_unread(shown.unread):
        say(f"not read: {line}")
    for line in shown.problems:
        say(f"warning: {line}")


def _show(findings: "Findings") -> None:
    from selfrag.cli.output import say
    from selfrag.corpus.build import describe_unread

    if findings.questions:
        say(f"{findings.documents:,} documents, {findings.passages:,} passages")
        say(
            "questions: "
            + ", ".join(f"{split} {count or 'to be written'}" for split, count in findings.questions.items())
        )
    for level, recall in (findings.recall or {}).items():
        shares = ", ".join(f"top {k}: {share:.0f}%" for k, share in recall.at.items())
        say(f"recall of the gold {level}, on {recall.n} dev and train questions: {shares}")
    if findings.recall == {}:
        say("recall: not measured, as no dev or train question has gold evidence")
    if findings.minutes:
        say(f"a run will take about {max(round(findings.minutes), 1)} minutes on this machine")
    if findings.teacher_tokens:
        say(f"the teacher follows prompts/, and will use up to about {findings.teacher_tokens:,} tokens")
    elif findings.questions and findings.trains and not findings.teacher_reads_prompts:
        say(
            "the teacher is gold data and small classifiers. Under teacher.rubric it reads the rules and examples that "
            "you add to prompts/"
        )
    for sent in findings.sent:
        size = f": about {sent.tokens:,} tokens" if sent.tokens else ""
        say(f"sent to {f'{sent.model} at ' * bool(sent.model)}{sent.url}: {sent.what}{size}")
    if findings.facts:
        say(f"{findings.facts:,} facts, with {len(findings.contradictions)} likely contradictions")
    for line in describe_unread(findings.unread):
        say(f"not read: {line}")
    for line in (*_shortened(findings.contradictions), *_shortened(findings.warnings)):
        say(f"warning: {line}")
    if not findings.errors:
        say("Ready. Next: the same command with run in place of check.")


def _shortened(lines: tuple[str, ...]) -> list[str]:
    more = [f"and {len(lines) - SHOWN} more, which --json lists"] if len(lines) > SHOWN else []
    return [*lines[:SHOWN], *more]
