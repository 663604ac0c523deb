"""``selfrag feedback``"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from selfrag.cli import options

SHOWN_TOPICS, SHOWN_QUESTIONS = 30, 5


def feedback(
    run: options.RunName,
    accept: Annotated[list[str] | None, typer.Option(metavar="ID|all", help="Repeatable.")] = None,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID|all", help="Repeatable; it undoes --accept.")] = None,
    correction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The right answer, for the one ID that you accept.")
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With --correction: add and accept a correction of your own.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List decided feedback too.")] = False,
    gaps: Annotated[bool, typer.Option("--gaps", help="What was refused or rated down, by topic.")] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what is accepted as a question file.")
    ] = None,
    changes: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Review users' ratings and corrections. None has any effect until you accept it."""
    from selfrag.api import Run
    from selfrag.cli.output import say, say_json
    from selfrag.errors import DataError
    from selfrag.progress import note
    from selfrag.run.open import locate_run
    from selfrag.settings.layers import parse_overrides

    opened, settings = Run(locate_run(run).path), parse_overrides(changes or ())
    before = {entry["id"]: entry["decided"] for entry in opened.feedback()}
    if question is not None:
        if not correction or accept or reject:
            raise DataError(
                "--question adds a correction, so give it with --correction, and with no --accept or --reject."
            )
        accept = [opened.add_feedback(question, "", False, correction)]
    entries = opened.feedback(accept=accept or (), reject=reject or (), correction=correction)
    if save:
        note(f"Wrote {opened.save_feedback(save):,} questions to {save}.")
    if gaps:
        (say_json if as_json else _show_gaps)(opened.gaps(settings=settings))
    elif as_json:
        say_json(entries)
    else:
        decided = [entry for entry in entries if entry["decided"] != before.get(entry["id"], "")]
        for entry in decided if accept or reject else [e for e in entries if everything or e["status"] == "pending"]:
            _show(entry)
        counts = {status: sum(e["status"] == status for e in entries) for status in ("pending", "accepted", "rejected")}
        say(", ".join(f"{count:,} {status}" for status, count in counts.items()) + ".")
        say(_next_step(shlex.quote(run), counts, decided))


def _next_step(run: str, counts: dict[str, int], decided: list[dict[str, Any]]) -> str:
    if any(entry["status"] == "accepted" for entry in decided):
        return f"Accepted corrections hold from the next question on. To calibrate on the feedback: selfrag tune {run}"
    if counts["pending"]:
        return f"Next: selfrag feedback {run} --accept ID --reject ID, or --accept all"
    return f"Users give feedback on the page of: selfrag serve {run}"


def _show(entry: dict[str, Any]) -> None:
    from selfrag.cli.output import say, say_wrapped

    kind = "corrected" if entry["correction"] else "helpful" if entry["helpful"] else "not helpful"
    say(f"{entry['id']}  {entry['status']}, {kind}, {entry['received'][:16].replace('T', ' ')} UTC")
    lines = {
        "after": " / ".join(turn["content"] for turn in entry["history"] if turn["role"] == "user"),
        "question": entry["question"],
        "filter": ", ".join(map("=".join, entry["filter"].items())),
        "answer": entry["answer"] or "(none)",
        "correction": entry["correction"],
    }
    for name, text in lines.items():
        if text:
            say_wrapped(f"{name}: {text}", "    ")
    say()


def _show_gaps(found: dict[str, Any]) -> None:
    from selfrag.cli.output import say, say_wrapped

    for topic in found["topics"][:SHOWN_TOPICS]:
        say_wrapped(f"{topic['name']} ({topic['count']:,})")
        for gap in topic["questions"][:SHOWN_QUESTIONS]:
            counts = (f"{n} {name.replace('_', ' ')}" for name, n in gap.items() if name != "question" and n)
            say_wrapped(f"{gap['question']} ({', '.join(counts)})", "    ")
        if (more := len(topic["questions"]) - SHOWN_QUESTIONS) > 0:
            say(f"    and {more:,} more")
        say()
    if (more := len(found["topics"]) - SHOWN_TOPICS) > 0:
        say(f"--json lists {more:,} smaller topics too.")
    if found["logged"]:
        say(f"{found['refused']:,} of the {found['logged']:,} questions since {found['since'][:10]} were refused.")
    else:
        say("No question is logged, so only ratings count. To log them: selfrag serve RUN --set feedback.log=true")
