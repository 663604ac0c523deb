"""``selfrag preview``"""

from typing import TYPE_CHECKING, Annotated

import typer

from selfrag.cli import options

if TYPE_CHECKING:
    from selfrag.commands.preview import Previewed


def preview(
    domain: options.DomainName,
    count: Annotated[int, typer.Option("-n", min=1, max=1000, metavar="N", help="How many cases.")] = 20,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="retrieve, relevance, support or utility.")] = None,
    data: options.Data = None,
    profile: options.Profile = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Label a few cases with the domain's present prompts, beside the labels that its data implies."""
    from selfrag.api import load_domain
    from selfrag.api import preview as label_some
    from selfrag.cli.output import say_json
    from selfrag.settings.layers import parse_overrides

    plugin, settings = load_domain(domain, trust_plugin_code=trust), parse_overrides(changes or ())
    previews = label_some(plugin, count=count, group=group, data=data, profile=profile, settings=settings)
    if as_json:
        say_json(previews)
    else:
        _show(previews)


def _show(previews: "list[Previewed]") -> None:
    from selfrag.cli.output import say, say_table, say_wrapped

    for number, row in enumerate(previews, 1):
        case = row.case
        predicted = row.label or f'no label in "{" ".join(row.reply.split())}"'
        expected = f"; the data implies {case.gold}" if case.gold and case.gold != row.label else ""
        say(f"{number}. {case.group}: {predicted}{expected}")
        for name, text in (("question", case.instruction), ("passage", case.passage), ("answer", case.sentence)):
            if text:
                say_wrapped(f"{name}: {text}", "   | ")
    table = [["prompt", "cases", "with no label", "agree with the data"]]
    for group in dict.fromkeys(row.case.group for row in previews):
        rows = [row for row in previews if row.case.group == group]
        known = [row.label == row.case.gold for row in rows if row.case.gold]
        table.append([group, str(len(rows)), str(sum(not row.label for row in rows)), f"{sum(known)} of {len(known)}"])
    say()
    say_table(table)
