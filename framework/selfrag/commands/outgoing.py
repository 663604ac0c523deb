"""What a run will send to each server that its settings name, and about how many tokens that takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from selfrag.commands.estimate import SENTENCE_TOKENS, SYNTHETIC_ANSWERED, question_counts
from selfrag.domain.prompts import Prompts
from selfrag.models.chat_cache import CHARACTERS_PER_TOKEN
from selfrag.run.stored_run import StoredRun
from selfrag.tuning.costs import ENOUGH_UNANSWERABLE

# Those of the instructions and examples that ask for a synthetic question, and that ask for its answer.
ASKING_TOKENS, ANSWERING_TOKENS = 260, 40
SHARE_WITH_NO_PASSAGE = 0.4  # of the tokens of a candidate on a passage
REPLY_TOKENS = 2 * SENTENCE_TOKENS
_QUESTION = "How long do I have to hand in the receipts for a trip?"


@dataclass(frozen=True)
class Transfer:
    """``tokens`` are those that the model reads and writes, less any thinking. None where no model reads it."""

    url: str
    model: str
    what: str
    tokens: int | None


def transfers(run: StoredRun, teacher_tokens: int | None) -> tuple[Transfer, ...]:
    """Empty if everything stays in this process. Nothing is sent to find this out."""
    settings, sent = run.settings, []
    if (index := settings.index).url:
        sent.append(
            Transfer(index.url, "", "each search" if index.existing else "every passage, and each search", None)
        )
    if (teacher := settings.teacher).url:
        sent += (Transfer(teacher.url, teacher.model, *row) for row in _teaching(run, teacher_tokens))
    candidate = _candidate_tokens(run)
    if (llm := settings.llm).writes:
        sent += (Transfer(llm.url, llm.model, *row) for row in _answering(run, candidate, baselines=True))
    elif (engine := settings.engine).kind == "server":
        sent += (Transfer(engine.url, engine.model, *row) for row in _answering(run, candidate, baselines=False))
    if (other := settings.strategies).url:
        sent.append(Transfer(other.url, other.model, "a question and its passages, for each --strategy", candidate))
    return tuple(sent)


def _teaching(run: StoredRun, teacher_tokens: int | None) -> Iterator[tuple[str, int | None]]:
    if run.synthetic_splits():
        count = run.settings.questions.synthetic_count
        each = ASKING_TOKENS + 2 * SENTENCE_TOKENS + SYNTHETIC_ANSWERED * (ANSWERING_TOKENS + 3 * SENTENCE_TOKENS)
        yield f"up to {count:,} sentences of the documents, to write questions on", round(count * each)
    if run.settings.generator.train:
        yield "training questions with their passages and answers, to label", teacher_tokens


def _answering(run: StoredRun, candidate: int, *, baselines: bool) -> Iterator[tuple[str, int]]:
    settings, counts = run.settings, question_counts(run)
    dev, test, k = min(counts["dev"], settings.tune.questions), counts["test"], settings.decoding.k
    # The calibration also asks questions from outside the domain.
    passages: float = (dev + max(dev // 3, ENOUGH_UNANSWERABLE) + test) * max(k, settings.tune.max_k)
    passages += dev * SHARE_WITH_NO_PASSAGE  # a study tries answering with no search
    if baselines:
        ks = settings.eval.rag_k
        passages += min(dev, settings.eval.setup_questions or dev) * (min(ks) + sum(ks)) + test * max(ks)
    what = f"{dev + test:,} dev and test questions with their passages, to tune and measure"
    yield what, round(passages * candidate)
    yield f"after the run, each question that is asked, with {k} passage{'s' * (k > 1)}", k * candidate


def _candidate_tokens(run: StoredRun) -> int:
    prompts, passages = Prompts(run.task.domain.folder), islice(run.corpus.passages(), 200)
    size = fmean([len(prompts.render_answer(_QUESTION, [p.content], run.settings.answer)) for p in passages] or [0])
    return round(size / CHARACTERS_PER_TOKEN) + REPLY_TOKENS
