"""``selfrag publish``"""

from typing import Annotated

import typer

from selfrag.cli import options


def publish(
    run: options.RunName,
    repo_id: Annotated[str, typer.Argument(metavar="REPO_ID", help="OWNER/NAME on the Hugging Face Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every file, and send nothing.")] = False,
    with_corpus: options.WithCorpus = False,
    merged: options.Merged = False,
    gguf: options.Gguf = False,
    trust: options.Trust = False,
) -> None:
    """Upload a run's export, or an export, to a private repository on the Hub."""
    from selfrag.cli.output import say, say_table, size_text
    from selfrag.publishing import hub as uploading

    done = uploading.publish(
        run,
        repo_id,
        public=public,
        dry_run=dry_run,
        with_corpus=with_corpus,
        merged=merged,
        gguf=gguf,
        trust_plugin_code=trust,
    )
    if dry_run:
        say_table([["file", "size"], *([name, size_text(size)] for name, size in done.files.items())])
    size, kind = size_text(sum(done.files.values())), "private" if done.private else "public"
    what = f"{len(done.files)} files, {size}, to the {kind} repository"
    say(f"Nothing was sent. Without --dry-run: {what} {repo_id}." if dry_run else f"Uploaded {what} {done.url}")
