"""Arguments that several verbs share."""

from typing import Annotated

import typer

DomainName = Annotated[str, typer.Argument(metavar="DOMAIN", help="A plugin's folder or name.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run folder, an export or a Hub id.")]
Data = Annotated[str | None, typer.Option("--data", metavar="NAME", help="One of the domain's data sets.")]
Profile = Annotated[
    str | None, typer.Option("--profile", metavar="laptop|extractive|gpu", help="Default: gpu where CUDA works.")
]
Preset = Annotated[str | None, typer.Option("--preset", metavar="NAME", help="See: selfrag presets RUN.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Filter = Annotated[
    list[str] | None, typer.Option("--filter", metavar="KEY=VALUE", help="Search only passages with this value.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Trust = Annotated[bool, typer.Option("--trust-plugin-code", help="Run plugin code that came with someone's run.")]
Strategy = Annotated[
    str | None,
    typer.Option(
        "--strategy",
        metavar="NAME",
        help="self-rag, refrag, crag, self-crag, flare, adaptive-rag, self-search or one-step.",
    ),
]
Index = Annotated[
    str | None, typer.Option("--index", metavar="RUN|DOMAIN", help="Search these documents in place of the run's own.")
]
WithCorpus = Annotated[bool, typer.Option("--with-corpus", help="Include the passages, their index and the facts.")]
Merged = Annotated[bool, typer.Option("--merged", help="Include the generator as ordinary weights.")]
Gguf = Annotated[bool, typer.Option("--gguf", help="Include a decoder-only generator as a file for llama.cpp.")]
