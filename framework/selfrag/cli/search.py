"""``selfrag search``"""

from typing import Annotated

import typer

from selfrag.cli import options


def search(
    domain: options.DomainName,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="Plain words.")],
    k: Annotated[int, typer.Option("-k", metavar="N", min=1, max=1000, help="How many passages.")] = 5,
    filters: options.Filter = None,
    data: options.Data = None,
    changes: options.Set = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Search a domain's passages as its model would. The index is built in your cache if it must be."""
    from selfrag.api import load_domain
    from selfrag.cli.output import say, say_json, say_passage
    from selfrag.commands.domain_index import indexed
    from selfrag.commands.passage_search import hit_row
    from selfrag.records import Query
    from selfrag.settings.layers import parse_overrides, parse_pairs

    asked = Query(query, parse_pairs(filters or (), "--filter"))
    task = load_domain(domain, trust_plugin_code=trust).task(data, None, parse_overrides(changes or ()))
    with indexed(task) as components:
        (hits,) = components.indexes.retriever().retrieve(components.indexes.resolve_filters([asked]), k)
    if as_json:
        say_json(list(map(hit_row, hits)))
        return
    for number, hit in enumerate(hits, 1):
        say_passage(
            number, hit.passage, "; ".join([f"score {hit.score:.2f}", *map("=".join, hit.passage.meta.items())])
        )
        say()
    if not hits:
        say("No passage matches.")
