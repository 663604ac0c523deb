"""``selfrag domains``."""

from typing import Annotated, Any

import typer


def domains(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False) -> None:
    """List the plugins that a name finds. None of their code runs."""
    from rich.console import Console
    from rich.table import Table

    from selfrag.domain.discovery import locations
    from selfrag.domain.plugin import Domain
    from selfrag.errors import SelfRAGError
    from selfrag.files import to_json
    from selfrag.progress import warn

    rows: list[dict[str, Any]] = []
    for name, place in locations().items():
        row: dict[str, Any] = {"name": name, "origin": place.origin, "folder": str(place.folder)}
        try:
            spec = Domain.read(place.folder).spec
        except SelfRAGError as error:
            warn(f'The domain "{name}" is broken: {error}')
            rows.append({**row, "data": [], "summary": "", "error": str(error)})
        else:
            default_first = sorted(spec.data, key=lambda data: data != spec.default_data)
            rows.append({**row, "data": default_first, "summary": spec.card.summary, "error": None})
    if as_json:
        print(to_json(rows, indent=2))
        return
    table = Table(box=None, pad_edge=False)
    for heading in ("name", "origin", "data sets", "summary"):
        table.add_column(heading, no_wrap=heading == "name", overflow="fold")
    for row in rows:
        table.add_row(row["name"], row["origin"], ", ".join(row["data"]), "broken" if row["error"] else row["summary"])
    Console(markup=False, highlight=False, emoji=False).print(table)
