"""``selfrag new``."""

from typing import Annotated

import typer


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The plugin's name.")],
    docs: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Your documents: a folder, a file or hf://datasets/OWNER/NAME."),
    ] = None,
    questions: Annotated[str | None, typer.Option(metavar="FILE", help="Questions on them, with answers.")] = None,
    like: Annotated[str | None, typer.Option(metavar="DOMAIN", help="Start from this plugin.")] = None,
    package: Annotated[bool, typer.Option("--package", help="Make it an installable package, with a test.")] = False,
) -> None:
    """Write a plugin that runs unedited, in ./domains/NAME."""
    from selfrag.domain.scaffold.create import create_domain

    create_domain(name, docs=docs, questions=questions, like=like, package=package)
    print(f"Wrote domains/{name}. Its data and settings are in domains/{name}/domain.toml.")
    if docs is None and like is None:
        print("It holds a small model-written sample, to be replaced with your own documents.")
    if docs is not None and questions is None:
        print(
            "With no --questions, a model will write synthetic ones, and metrics measured on them are marked as such."
        )
    if docs is not None and like is not None:
        print(f'The card of "{like}" described other data: fill in [card], and uncomment the limits that still hold.')
    if docs is not None and package:
        print("The package refers to your files, and does not hold them. To ship them, move them into its folder.")
    steps = {f"selfrag check {name}": "find faults before any training", f"selfrag run {name}": "train and evaluate"}
    if package:
        steps[f"pip install ./domains/{name}"] = "use it from any folder"
    print("\nNext:")
    for command, purpose in steps.items():
        print(f"  {command:<{max(map(len, steps))}}  # {purpose}")
