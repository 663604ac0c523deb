"""Example questions for the page. Each is shown only once the model has answered it."""

import threading
import time

from pydantic import BaseModel, Field

from selfrag.errors import SelfRAGError
from selfrag.progress import warn
from selfrag.records import Question
from selfrag.run.example_questions import example_candidates
from selfrag.serving.service import Asked, Served, Service

SHOWN, TRIED = 4, 10
RETRY_SECONDS = 60.0


class Example(BaseModel):
    question: str
    filter: dict[str, str]


class Examples(BaseModel):
    examples: list[Example] = []
    complete: bool = Field(default=False, description="Until it is true, more are being tried: ask again.")


class ExampleFinder:
    """Tries questions in the background, from the first call on, and anew once the documents have changed."""

    def __init__(self, service: Service) -> None:
        self._service, self._found = service, Examples()
        self._stamp, self._retry_at = "", float("inf")

    def so_far(self) -> Examples:
        if (stamp := self._service.index_stamp()) != self._stamp or time.monotonic() > self._retry_at:
            self._stamp, self._found, self._retry_at = stamp, Examples(), float("inf")
            threading.Thread(target=self._find, args=(self._found,), name="selfrag-examples", daemon=True).start()
        return self._found

    def _find(self, found: Examples) -> None:
        service, chosen = self._service, self._service.run.task.domain.spec.card.examples
        try:
            for question in example_candidates(service.run)[:TRIED]:
                while service.under_way:  # people's questions go first
                    time.sleep(0.2)
                if found is not self._found or (len(found.examples) == SHOWN and not chosen):
                    break
                if _is_answered(question, service.answer_now(Asked(question.text, question.filter))):
                    found.examples = [*found.examples, Example(question=question.text, filter=question.filter)]
                elif chosen:
                    warn(f'The page leaves out the example "{question.text}", as the model has no sure answer to it.')
        except SelfRAGError as error:
            warn(f"The page's examples could not be tried. {error}")
            self._retry_at = time.monotonic() + RETRY_SECONDS
        finally:
            found.complete = True


def _is_answered(question: Question, served: Served) -> bool:
    """With a citation and no doubt, and from the question's own document where that is known."""
    cited = {passage.doc for segment in served.decoded.answer.segments for passage in segment.passages}
    return bool(cited) and not served.caveat.doubtful and (not question.doc or question.doc in cited)
