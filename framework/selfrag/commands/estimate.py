"""How long a run will take: each stage's arithmetic, over this machine's measured speed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from transformers.modeling_utils import load_state_dict

from selfrag.inference.factory import runs_in_8_bits
from selfrag.labeling.rankings import HARD_NEGATIVES
from selfrag.labeling.synthetic.questions import SHARES
from selfrag.models.chat_cache import CHARACTERS_PER_TOKEN
from selfrag.models.device import matrix_rate
from selfrag.models.loading import fetch, load_config, weight_files
from selfrag.records import SPLITS
from selfrag.run.pins import learns_from_own_answers
from selfrag.run.reranking import DEV_LISTS, adapts_search
from selfrag.run.stored_run import StoredRun
from selfrag.settings.schema import Lora, Settings

# The share of peak FLOP/s that whole stages reach, and the seconds spent loading libraries and
# models. Both are fitted to the bundled domains' runs on two CPU cores.
EFFICIENCY, OVERHEAD_SECONDS = 0.55, 70
# Fitted to a folder's run with the default model, on two cores with AMX.
EIGHT_BIT_SPEEDUP = 1.5
# Token-by-token decoding is bound by memory and not by arithmetic.
DECODING_PENALTY = 2.5
# The shares of the synthetic questions tried that get an answer, and that are kept, with their unanswerable twins.
SYNTHETIC_ANSWERED, SYNTHETIC_KEPT = 0.45, 0.35
WINDOW_TOKENS, SENTENCE_TOKENS = 120, 30
GATE_TOKENS = 4000  # of all the requests that train the gate
_EMBEDDING_ROWS = 20_000


@dataclass(frozen=True)
class _Cost:
    """FLOPs for each token that a model reads, and each that it writes."""

    read: float = 0.0
    write: float = 0.0

    def training(self, examples: float, read: float, written: float, settings: Lora) -> float:
        passes = max(settings.epochs * examples, min(settings.min_steps * settings.batch_size, 8 * examples))
        return 2 * passes * (read * self.read + written * self.write)

    def answering(self, count: float, read: float, written: float) -> float:
        return count * (read * self.read + DECODING_PENALTY * written * self.write)


def estimate_seconds(run: StoredRun, human_labels: int) -> float:
    """For the stages after ``index``. A model behind a URL is not counted."""
    s = run.settings
    real = [question for split in SPLITS for question in run.corpus.questions(split)]
    passage = _tokens([p.content for p in islice(run.corpus.passages(), 5000)], 130)
    question = _tokens([q.text for q in real], 16)
    answer = _tokens([q.answers[0] for q in real if q.answers], 60 if s.answer.style == "long" else 20)
    in_segments = s.answer.style == "long" and not learns_from_own_answers(s)
    segments = math.ceil(answer / 1.3 / s.answer.segment_words) if in_segments else 1
    pair = min(question + passage, s.generator.max_tokens)
    counts, empty = question_counts(run), not all(run.corpus.report.questions.values())
    train, dev, test = min(counts["train"], s.annotate.questions), min(counts["dev"], s.tune.questions), counts["test"]
    generator = _cost("" if s.llm.writes else s.generator.model)
    writer = _cost(s.questions.writer if empty and not s.teacher.url else "")
    setup = min(dev, s.eval.setup_questions or dev)
    work = [
        writer.answering(s.questions.synthetic_count, 2 * SENTENCE_TOKENS, question),
        writer.answering(SYNTHETIC_ANSWERED * s.questions.synthetic_count, 2 * SENTENCE_TOKENS, SENTENCE_TOKENS),
        _cost(s.search.reranker).answering((dev + test) * segments * s.search.depth, pair, 0),
        generator.answering((dev + test) * (s.decoding.k + s.decoding.beam * (segments - 1)), pair, answer / segments),
        generator.answering(setup * (2 + sum(s.eval.rag_k)) + test * fmean(s.eval.rag_k), pair, answer / 2),
        _judging(s, dev, answer),
    ]
    if s.generator.train:
        critic, support = _cost(s.critic.model), _cost(s.critic.model_for("support"))
        labels, claim = min(s.teacher.rows, 2 * counts["train"]), 2 * answer / segments + 25
        read = pair + 3 * question + 2 * answer
        work += [
            _cost("" if s.teacher.url else s.teacher.model).answering(4 * labels, 400 + pair, 8),
            critic.training(labels, read, 0, s.critic) + support.training(labels, claim, 0, s.critic),
            support.training(human_labels, WINDOW_TOKENS, 0, s.critic) if human_labels else 0,
            support.answering(train * (segments + 0.5), claim, 0),
            0 if s.annotate.gold else critic.answering(train, read + pair, 0),
        ]
        lists = min(train, s.listwise.questions)
        if adapts_search(run):
            work.append(critic.training(lists, (HARD_NEGATIVES + 1) * pair, 0, s.critic))
            work.append(critic.answering(2 * min(dev, DEV_LISTS) * s.search.depth, pair, 0))
        if s.listwise.weight and not learns_from_own_answers(s):
            work.append(_cost(s.search.reranker).answering(lists * s.search.depth, pair, 0))
            work.append(generator.answering(lists * s.decoding.k, pair, answer / segments))
            work.append(generator.training(lists, s.decoding.k * pair, s.decoding.k * answer / segments, s.generator))
        if s.llm.writes:
            candidates = (dev + test) * s.decoding.k
            work += [critic.answering(candidates, pair + question + answer, 0), support.answering(candidates, claim, 0)]
        elif learns_from_own_answers(s):
            work.append(_learning_reflection(s, generator, train, pair, answer))
        else:
            work.append(generator.training(train, pair * (segments + s.annotate.negatives), 1.8 * answer, s.generator))
            texts = train * s.generator.text_epochs * (2 if s.listwise.weight else 1)
            work.append(generator.training(texts, pair * segments, answer, Lora(min_steps=0)))
    speedup = EIGHT_BIT_SPEEDUP if not s.llm.writes and runs_in_8_bits(s.generator.model, s) else 1.0
    return OVERHEAD_SECONDS + sum(work) / (EFFICIENCY * speedup * matrix_rate(s.device, onednn=True))


def question_counts(run: StoredRun) -> dict[str, int]:
    """Each split's real questions, or about as many as will be written for it."""
    counts = dict(run.corpus.report.questions)
    empty = [split for split in SPLITS if not counts[split]]
    written = SYNTHETIC_KEPT * run.settings.questions.synthetic_count
    for split in empty:
        counts[split] = round(written * SHARES[split] / sum(SHARES[e] for e in empty))
    return counts


def _learning_reflection(settings: Settings, generator: _Cost, train: int, pair: float, answer: float) -> float:
    """The model writes each candidate, reads it again for its states, and trains its top layers on those."""
    config, layers = settings.reflection, load_config(settings.generator.model).get_text_config().num_hidden_layers
    candidates = min(train, config.questions) * (settings.decoding.k + settings.questions.unanswerable)
    passes = 1 + 2 * config.epochs * min(config.layers or layers, layers) / layers
    tokens = candidates * (pair + answer) + GATE_TOKENS
    return generator.answering(candidates, pair, answer) + passes * tokens * generator.read


def _judging(settings: Settings, dev: int, answer: float) -> float:
    """A study judges each sentence of each candidate. An encoder-decoder judge reads it with both halves."""
    if not settings.tune.judged or settings.answer.choices:
        return 0.0
    pairs = min(dev, settings.tune.judged) * (settings.decoding.k + 1) * max(answer / SENTENCE_TOKENS, 1)
    halves = 2 if load_config(settings.eval.judge).is_encoder_decoder else 1
    return pairs * (WINDOW_TOKENS + SENTENCE_TOKENS) * halves * _cost(settings.eval.judge).read


def _tokens(texts: Sequence[str], default: float) -> float:
    return fmean(map(len, texts)) / CHARACTERS_PER_TOKEN if texts else default


def _cost(name: str) -> _Cost:
    if not name:
        return _Cost()
    shapes = []
    for path in weight_files(fetch(name)):
        shapes += [tensor.shape for tensor in load_state_dict(str(path), map_location="meta").values()]
    layers = 2 * sum(math.prod(shape) for shape in shapes if max(shape, default=0) < _EMBEDDING_ROWS)
    head = 2 * max(map(math.prod, shapes), default=0)
    share = 0.5 if load_config(name).is_encoder_decoder else 1.0
    return _Cost(share * layers, share * layers + head)
