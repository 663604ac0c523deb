"""A run's tools for agents, on the Model Context Protocol's own SDK."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

from selfrag import __version__
from selfrag.api import Run, SelfRAG, folder_of
from selfrag.commands.domain_index import open_for_answering
from selfrag.commands.passage_search import DEFAULT_HITS
from selfrag.errors import SelfRAGError, require
from selfrag.records import Answer
from selfrag.reporting.answers import I_DO_NOT_KNOW, caveat, marked_segments
from selfrag.run.stored_run import StoredRun
from selfrag.serving import schemas
from selfrag.serving.feedback_routes import EarlierTurn
from selfrag.serving.tool_routes import Found, Graded
from selfrag.settings.layers import nest
from selfrag.settings.schema import Settings
from selfrag.text.quotes import joined

if TYPE_CHECKING:
    from mcp.server import MCPServer

MAX_HITS = 50  # the passages go into an agent's context
Filter = Annotated[dict[str, str] | None, Field(description='Exact values, such as {"doc": "guide.md"}.')]


class Reply(BaseModel):
    answer: str = Field(
        description="[1] marks a statement of the first source. If it abstained, empty or a question back."
    )
    abstained: bool
    confidence: float = Field(description="The probability that the answer is right.")
    doubtful: bool
    caveat: str = Field(description="Pass this on: why the answer is doubtful, or why there is none.")
    sources: list[schemas.Passage]
    nearest: list[schemas.Passage] = Field(description="If it abstained, the best passages that it found.")


class Hits(BaseModel):
    passages: list[Found]


def create_mcp_server(
    run: Run | str | Path,
    *,
    index: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    trust_plugin_code: bool = False,
) -> "MCPServer":
    """The models load with the first call, since a client gives a server only seconds to start."""
    require("mcp", "mcp")
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations

    overrides = nest(settings or {})
    opened = open_for_answering(folder_of(run), trust_plugin_code, overrides, index)
    model = partial(_alone, cache(lambda: SelfRAG(opened, overrides.get("decoding", ()), lazy=True)), threading.Lock())
    server = MCPServer("selfrag", instructions=_instructions(opened), version=__version__, log_level="WARNING")
    tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

    @tool
    def ask(
        question: str,
        filter: Filter = None,
        history: Annotated[list[EarlierTurn] | None, Field(description="Earlier turns, oldest first.")] = None,
        preset: Annotated[str | None, Field(description='Such as "accurate" or "fast".')] = None,
    ) -> Reply:
        """Answer a question from the documents, with citations and a confidence. It abstains if they do not say."""
        turns = [turn.model_dump() for turn in history or ()]
        with model() as loaded:
            return _reply(loaded.ask(question, filter=filter, history=turns, preset=preset), opened.settings)

    @tool
    def search(query: str, k: Annotated[int, Field(ge=1, le=MAX_HITS)] = DEFAULT_HITS, filter: Filter = None) -> Hits:
        """Find the k passages of the documents that best match some plain words, best first."""
        with model() as loaded:
            return Hits.model_validate({"passages": loaded.search(query, k=k, filter=filter)})

    @tool
    def grade(answer: str, passage: str, question: str = "") -> Graded:
        """Check whether a passage supports each sentence of an answer, and mark the words that it does not."""
        with model() as loaded:
            return Graded.model_validate(
                loaded.grade([{"question": question, "passage": passage, "answer": answer}])[0]
            )

    return server


@contextmanager
def _alone(load: Callable[[], SelfRAG], lock: threading.Lock) -> Iterator[SelfRAG]:
    """The SDK runs each call in a thread, and shows a client no error's message but a ``ToolError``'s."""
    from mcp.server.mcpserver.exceptions import ToolError

    with lock:
        try:
            yield load()
        except SelfRAGError as error:
            raise ToolError(str(error)) from error


def _instructions(run: StoredRun) -> str:
    card = run.task.domain.spec.card
    about = f"Answers from the documents of {card.title or run.task.domain.name}."
    return " ".join(filter(None, (about, card.summary, *card.limits, "Keep an answer's citations and its caveat.")))


def _reply(answer: Answer, settings: Settings) -> Reply:
    (texts, cited), doubt = marked_segments(answer), caveat(answer, settings)
    return Reply(
        answer=joined(texts),
        abstained=answer.abstained,
        confidence=answer.confidence,
        doubtful=doubt.doubtful,
        caveat=f"{I_DO_NOT_KNOW} {doubt.text}" if answer.abstained and not texts else doubt.text,
        sources=[schemas.Passage(**passage.citation()) for passage in cited],
        nearest=[schemas.Passage(**passage.citation()) for passage in answer.nearest],
    )
