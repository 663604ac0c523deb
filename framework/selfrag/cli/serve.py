"""``selfrag serve``"""

import os
from typing import Annotated

import typer

from selfrag.cli import options


def serve(
    run: options.RunName,
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs SELFRAG_API_KEY.")] = "127.0.0.1",
    queue: Annotated[int, typer.Option(metavar="N", help="The most requests under way; more get 429.")] = 64,
    cors: Annotated[list[str] | None, typer.Option(metavar="ORIGIN", help="Let this site's pages call it.")] = None,
    index: options.Index = None,
    strategy: options.Strategy = None,
    changes: options.Set = None,
    trust: options.Trust = False,
) -> None:
    """Serve a run: a page, /ask, and OpenAI's chat completions."""
    from selfrag.progress import note
    from selfrag.serving.app import create_app
    from selfrag.serving.listener import listen
    from selfrag.settings.layers import parse_overrides

    key, settings = os.environ.get("SELFRAG_API_KEY", "").strip(), parse_overrides(changes or ())
    listen(
        host,
        port,
        key,
        lambda: create_app(
            run,
            index=index,
            strategy=strategy,
            api_key=key,
            review_key=os.environ.get("SELFRAG_REVIEW_KEY", "").strip(),
            queue=queue,
            cors=cors or (),
            settings=settings,
            trust_plugin_code=trust,
        ),
        lambda url: note(f"The page is at {url}, and the API's docs at {url}/docs. Ctrl-C stops it."),
    )
