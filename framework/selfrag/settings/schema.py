"""Every setting of a run. The defaults are the laptop profile."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from selfrag.settings.layers import RETIRED
from selfrag.settings.migrations import FORMAT_1_DEFAULTS, REMOVED, present_key
from selfrag.tokens import GROUPS, Group

Share = Annotated[float, Field(ge=0, le=1)]
# "auto" is bfloat16 where the device has matrix units for it, and float16 on other GPUs.
Precision = Literal["auto", "float32", "bfloat16", "float16"]
# "int8" is for the models that OpenVINO runs on a CPU. Any other takes float32.
EnginePrecision = Precision | Literal["int8"]
SearchMode = Literal["bm25", "dense", "hybrid"]
# A run may come from anyone, so none of vLLM's arguments that load code is among these.
VllmOption = Literal[
    "tensor_parallel_size", "gpu_memory_utilization", "max_model_len", "max_num_seqs", "quantization", "enforce_eager"
]


GRANITE = "ibm-granite/granite-4.0-350m"


def _plain_url(url: str) -> str:
    """Settings are written into runs and cards, so a URL may hold no secret."""
    parts = urlsplit(url)
    if "@" in url or parts.query:
        raise ValueError(
            "a URL may hold no credentials or query. Set SELFRAG_SEARCH_USER and SELFRAG_SEARCH_PASSWORD, "
            "SELFRAG_SEARCH_API_KEY, or SELFRAG_LLM_API_KEY and its like for the other URLs, in the environment"
        )
    if url and (parts.scheme not in ("http", "https") or not parts.hostname):
        raise ValueError("write it as http://HOST:PORT or https://HOST:PORT")
    return url


def _model_url(url: str) -> str:
    """Azure's ``api-version`` is no secret."""
    address, _, query = url.partition("?")
    _plain_url(address if set(parse_qs(query, keep_blank_values=True)) == {"api-version"} else url)
    return url


def _off_or_at_least_one(cost: float) -> float:
    if cost and cost < 1:
        raise ValueError("a wrong answer costs at least as much as a refusal, so give 1 or more; 0 turns it off")
    return cost


Url = Annotated[str, AfterValidator(_plain_url)]
ModelUrl = Annotated[str, AfterValidator(_model_url)]


class Table(BaseModel):
    """A table of ``domain.toml``. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name or "utf-8")
    except LookupError:
        raise ValueError('no such encoding; write one as "cp1252", "cp1254" or "shift_jis"') from None
    return name


class DocumentSettings(Table):
    exclude: tuple[str, ...] = ()
    columns: dict[Literal["id", "title", "text", "url"], str] = {}
    encoding: Annotated[str, AfterValidator(_known_encoding)] = ""
    ocr: bool = True
    max_file_mb: PositiveFloat = 200
    max_expanded_mb: PositiveFloat = 500
    max_nesting: PositiveInt = 200


class Chunking(Table):
    by: Literal["sentence", "heading", "clause"] = "heading"
    words: int = Field(default=100, ge=20, le=400)


class QuestionSettings(Table):
    columns: dict[Literal["id", "question", "answer", "doc", "evidence", "filter", "history", "split"], str] = {}
    sheet: str = ""
    # "auto" writes training questions when fewer than ``min_real`` real ones exist and none names its split;
    # "train" and "train-and-dev" put written questions in place of those splits' real ones.
    synthetic: Literal["auto", "never", "train", "train-and-dev"] = "auto"
    min_real: PositiveInt = 200
    synthetic_count: NonNegativeInt = 340
    # The share of synthetic questions that are also asked with their evidence hidden from the search.
    unanswerable: Share = 0.5
    follow_ups: Share = 0.15  # at most this share of them are asked after an earlier exchange
    writer: str = GRANITE


class AnswerSettings(Table):
    style: Literal["short", "long", "closed"] = "short"
    choices: tuple[str, ...] = ()
    segment_words: PositiveInt = 45

    @model_validator(mode="after")
    def _choices_fit_style(self) -> Self:
        if (self.style == "closed") != (len(set(self.choices)) > 1):
            raise ValueError('style = "closed" needs two or more choices, and other styles take none')
        return self


class ExistingIndex(Table):
    """A team's own index on the server at ``index.url``. It is read, never written."""

    name: str = Field(min_length=1)
    text: str = "text"
    title: str = ""
    doc: str = ""
    url: str = ""
    filters: dict[str, str] = {}


class IndexSettings(Table):
    url: Url = ""
    prefix: str = Field(default="selfrag-", pattern=r"^[a-z0-9][a-z0-9_.-]*$")
    ca_certs: str = ""
    existing: ExistingIndex | None = None
    mode: SearchMode = "bm25"
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    # "auto" and None take what the embedder's own configuration states.
    pooling: Literal["auto", "mean", "cls", "max", "last"] = "auto"
    query_prefix: str | None = None
    passage_prefix: str | None = None
    spellings: bool = True
    typos: bool = True
    stemmer: str = "english"
    stopwords: tuple[str, ...] | Literal["english"] = "english"
    synonyms: tuple[str, ...] = ()
    title_boost: NonNegativeFloat = 1.0
    hooks: bool = True


class SearchSettings(Table):
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    depth: int = Field(default=12, ge=1, le=1000)
    # Whether the IsRel critic learns to rank, and reranks if dev shows it better. "auto" needs real dev questions.
    adapt: Literal["auto", "always", "never"] = "auto"


class LlmSettings(Table):
    """One chat server. Its model writes the answers in the generator's place, or teaches the local models, or both."""

    url: ModelUrl = ""
    model: str = ""
    role: Literal["both", "answer", "teach"] = "both"
    max_tokens: PositiveInt = 256
    options: dict[str, JsonValue] = {}  # more fields for each request
    # These three hold for ``teacher.url`` and ``strategies.url`` too.
    thinking_tokens: NonNegativeInt = 2048
    requests: int = Field(default=8, ge=1, le=256)
    cache: bool = True

    @property
    def writes(self) -> bool:
        """An export has no URL, and still needs this model."""
        return bool(self.model) and self.role != "teach"

    @model_validator(mode="after")
    def _a_server_has_a_model(self) -> Self:
        if self.url and not self.model:
            raise ValueError("llm.url needs llm.model, the model's name on that server")
        if taken := {"model", "messages", "stream", "n"} & set(self.options):
            raise ValueError(f"llm.options cannot set {', '.join(sorted(taken))}")
        return self


class TeacherSettings(Table):
    # With no ``model``, gold labels come first, then the reranker and the NLI model.
    model: str = ""
    url: ModelUrl = ""
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    nli: str = "cross-encoder/nli-deberta-v3-small"
    # Whether a prompted teacher is spared the cases that gold data decides.
    gold: bool = False
    # Whether, with no ``model``, what the plugin's prompts add to the generic ones is read as rules and examples.
    rubric: bool = True
    rows: int = Field(default=320, ge=10)
    retries: NonNegativeInt = 2
    # People's labels: names of the plugin's ``[labels.NAME]`` tables, or files.
    labels: tuple[str, ...] = ()
    label_folders: dict[str, str] = {}
    label_rows: PositiveInt = 1000


class Lora(Table):
    rank: PositiveInt = 16
    alpha: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    epochs: PositiveInt = 1
    min_steps: NonNegativeInt = 36  # a small set is repeated, up to 8 times, to come near this
    batch_size: PositiveInt = 8


class CriticSettings(Lora):
    model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    support_model: str = "cross-encoder/nli-deberta-v3-small"
    max_tokens: int = Field(default=256, ge=64)

    def model_for(self, group: Group) -> str:
        return self.support_model if group == "support" and self.support_model else self.model


class AnnotateSettings(Table):
    questions: PositiveInt = 1000
    negatives: Share = 0.6
    # Whether marked evidence and gold answers outrank the critic.
    gold: bool = True
    # Whether a text that its passage holds word for word counts as supported without asking the critic.
    quotes: bool = True
    rows: tuple[str, ...] = ()


class GeneratorSettings(Lora):
    model: str = GRANITE
    learning_rate: PositiveFloat = 1.5e-3
    min_steps: NonNegativeInt = 96
    max_tokens: int = Field(default=384, ge=64)
    reflection_weight: PositiveFloat = 3.0
    text_epochs: NonNegativeInt = 0  # more passes over the gold answers, which teach their text alone
    # False takes a model that already writes reflection tokens as it is.
    train: bool = True


class ReflectionSettings(Table):
    """An instruct generator learns reflection from its own answers, and keeps its way of writing.

    Any other generator, or this one with ``enabled`` off, learns to write the gold answers under ``generator``'s
    training settings.
    """

    enabled: bool = True
    questions: PositiveInt = 64
    layers: NonNegativeInt = 4  # LoRA adapts this many top layers; 0 is all
    learning_rate: PositiveFloat = 3e-4
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 2  # questions, each with all its candidates
    kl_weight: NonNegativeFloat = 10.0


class ListwiseSettings(Table):
    """A question's candidates are trained together, so that the model learns the choice that it must make."""

    weight: NonNegativeFloat = 1.0  # of the generator's listwise loss; 0 trains on no list
    questions: PositiveInt = 500  # for the critic, and for a generator that learns gold answers


class TrainingSettings(Table):
    """For the critic and the generator alike."""

    precision: Precision = "auto"
    parallel: Literal["ddp", "fsdp"] = "ddp"
    checkpointing: bool = False
    qlora: bool = False
    micro_batch: NonNegativeInt = 0  # examples in one pass of one process; 0 is its whole share of a batch
    save_seconds: NonNegativeFloat = 30.0

    @model_validator(mode="after")
    def _quantised_weights_stay_whole(self) -> Self:
        if self.qlora and self.parallel == "fsdp":
            raise ValueError('qlora keeps the model whole in each process, so it needs parallel = "ddp"')
        return self


class EngineSettings(Table):
    """What runs the generator when it answers."""

    kind: Literal["transformers", "vllm", "server"] = "transformers"
    precision: EnginePrecision = "int8"
    write_above: Share = 0.0  # an instruct generator writes no answer from a passage whose IsRel is lower
    rows: PositiveInt = 96
    cache_mb: PositiveInt = 512
    url: Url = ""
    model: str = ""
    requests: PositiveInt = 8
    options: dict[VllmOption, bool | int | float | str] = {}

    @model_validator(mode="after")
    def _a_server_has_a_url(self) -> Self:
        if self.kind == "server" and not self.url:
            raise ValueError('kind = "server" needs engine.url, such as http://localhost:8080/v1')
        return self


class DecodingSettings(Table):
    """The paper's values, but for ``k``."""

    k: int = Field(default=3, ge=1, le=100)
    threshold: Share = 0.2
    w_rel: NonNegativeFloat = 1.0
    w_sup: NonNegativeFloat = 1.0
    w_use: NonNegativeFloat = 0.5
    w_rank: NonNegativeFloat = 0.0
    w_align: NonNegativeFloat = 0.0
    w_evidence: NonNegativeFloat = 0.0
    beam: PositiveInt = 2
    depth: PositiveInt = 7
    forbid: tuple[str, ...] = ()
    abstain_below: Share = 0.0
    selector: Literal["weights", "pareto", "geometric"] = "weights"
    diversity: Share = 0.3
    max_new_tokens: PositiveInt = 96
    grounded: bool = True  # whether a number, date or name that the cited passage lacks makes a segment unsupported
    quote_below: Share = 0.8  # an instruct model's less likely reply gives way to a quote; 0 never quotes
    verbatim: bool = False  # whether a generator that learnt gold answers answers in its passage's own sentences
    max_passages: PositiveInt = 3  # for each part of a question; 1 also turns off parts, and length by question
    clarify: bool = True  # whether to ask which is meant, where documents on different things answer alike
    small_talk: bool = True  # whether greetings, thanks and complaints get a fixed reply
    history_tokens: NonNegativeInt = 1024  # how much of a conversation's end is read; 0 is none
    rules: bool = True  # whether the plugin's ``verify`` is a hard constraint
    # In a domain with facts: the weights of similarity and verification in a search, and the cost of a contradiction.
    alpha: PositiveFloat = 1.0
    beta: NonNegativeFloat = 1.0
    delta: NonNegativeFloat = 4.0

    @model_validator(mode="after")
    def _forbids_critique_tokens(self) -> Self:
        valid = GROUPS["relevance"] + GROUPS["support"] + GROUPS["utility"]
        if unknown := set(self.forbid) - set(valid):
            raise ValueError(f"forbid holds {sorted(unknown)}; it takes any of {', '.join(valid)}")
        return self


class FactSettings(Table):
    nearest: int = Field(default=3, ge=1, le=50)
    # The share of their words that a fact and a question or sentence must have in common, to be about one thing.
    overlap: Share = 0.6
    nli: str = "cross-encoder/nli-deberta-v3-small"
    answer_score: NonNegativeFloat = 6.0  # the reranker's logit from which a fact may be the answer; 0 is never
    loss_weight: NonNegativeFloat = 3.0  # λ


class FeedbackSettings(Table):
    corrections: bool = True  # whether an accepted correction is the answer to its question
    reworded: bool = True
    similarity: Share = 0.7  # the least cosine of a rewording, under ``embedder``
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    nli: str = "cross-encoder/nli-deberta-v3-small"
    log: bool = False


class TrackingSettings(Table):
    to: Literal["", "mlflow", "wandb"] = ""
    project: str = Field(default="selfrag", pattern=r"^[\w .-]+$")


class StrategySettings(Table):
    """A threshold that is left out is the one that ``selfrag eval`` chose on dev, or else the method's usual one."""

    url: ModelUrl = ""
    model: str = ""
    fallback: str = ""
    questions: PositiveInt = 60
    router_questions: PositiveInt = 100
    refrag_margin: Share | None = None
    flare_below: Share | None = None
    crag_upper: Share | None = None
    crag_lower: Share | None = None
    crag_strips: PositiveInt | None = None
    router_above: Share | None = None

    @model_validator(mode="after")
    def _a_server_has_a_model(self) -> Self:
        if self.url and not self.model:
            raise ValueError("strategies.url needs strategies.model, the model's name on that server")
        return self


class SelfSearchSettings(Lora):
    """The inherited settings are those of the warm start."""

    enabled: bool = False
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    rank: PositiveInt = 32
    alpha: PositiveInt = 64
    epochs: PositiveInt = 8
    batch_size: PositiveInt = 4
    questions: PositiveInt = 160
    answer_words: PositiveInt = 40
    max_new_tokens: PositiveInt = 224
    steps: NonNegativeInt = 16
    prompts: PositiveInt = 2  # in a step of one process
    rollouts: int = Field(default=5, ge=2)
    rl_learning_rate: PositiveFloat = 1e-4
    temperature: PositiveFloat = 0.7
    paper_share: Share = 0.0  # of the paper's reward, in a blend with the default one
    passes: int = Field(default=2, ge=1, le=3)
    fallback_below: Share = 0.7
    real_search: bool = False


class TuneSettings(Table):
    trials: PositiveInt = 200
    questions: PositiveInt = 200
    judged: NonNegativeInt = 20
    # Empty means quality, wrong and support where they are measured, and cost.
    objectives: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    # The cost of a wrong answer, where a refusal costs 1. With 0 a study maximises the answer metric instead, and
    # answers at least ``min_coverage`` of the answerable questions.
    wrong_cost: Annotated[float, AfterValidator(_off_or_at_least_one)] = 2.0
    min_coverage: Share = 0.9
    # What a study on real questions tries besides ``index.mode``, ``search.reranker`` and 1 to ``decoding.k``.
    search_modes: tuple[SearchMode, ...] = ()
    rerankers: tuple[str, ...] = ()
    max_k: int = Field(default=0, ge=0, le=100)
    sampler: Literal["nsga2", "tpe", "random"] = "nsga2"
    preset: Literal["accurate", "faithful", "fast", "balanced", "paper", "first-passage", "pareto", "geometric"] = (
        "accurate"
    )


class EvalSettings(Table):
    rag_k: tuple[PositiveInt, ...] = Field(default=(1, 3), min_length=1)
    setup_questions: NonNegativeInt = 30  # dev questions on which a baseline's prompt and k are chosen; 0 is all
    resamples: PositiveInt = 2000
    # A baseline writes its whole answer at once, so it gets more room than one segment.
    max_new_tokens: PositiveInt = 160
    judge: str = "facebook/bart-large-mnli"
    judged: NonNegativeInt = 50
    timed: NonNegativeInt = 10


class Settings(Table):
    seed: NonNegativeInt = 0
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    patches: bool = True  # whether to use the speed-ups in ``selfrag.patches``
    documents: DocumentSettings = DocumentSettings()
    chunking: Chunking = Chunking()
    questions: QuestionSettings = QuestionSettings()
    answer: AnswerSettings = AnswerSettings()
    index: IndexSettings = IndexSettings()
    search: SearchSettings = SearchSettings()
    llm: LlmSettings = LlmSettings()
    teacher: TeacherSettings = TeacherSettings()
    critic: CriticSettings = CriticSettings()
    annotate: AnnotateSettings = AnnotateSettings()
    generator: GeneratorSettings = GeneratorSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    listwise: ListwiseSettings = ListwiseSettings()
    training: TrainingSettings = TrainingSettings()
    engine: EngineSettings = EngineSettings()
    decoding: DecodingSettings = DecodingSettings()
    facts: FactSettings = FactSettings()
    feedback: FeedbackSettings = FeedbackSettings()
    tracking: TrackingSettings = TrackingSettings()
    strategies: StrategySettings = StrategySettings()
    self_search: SelfSearchSettings = SelfSearchSettings()
    tune: TuneSettings = TuneSettings()
    eval: EvalSettings = EvalSettings()
    # They have no effect, and are kept because stored fingerprints cover them.
    retired: dict[str, Any] = {}

    @property
    def training_engine(self) -> EngineSettings:
        """For writing training data. No answer depends on repeating it exactly, so it takes training's precision."""
        return self.engine.model_copy(update={"precision": self.training.precision})

    @model_validator(mode="before")
    @classmethod
    def _set_removed_settings_aside(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for key, default in (FORMAT_1_DEFAULTS | REMOVED).items():
            name, _, option = present_key(key).partition(".")
            table, schema = values.get(name), cls.model_fields.get(name)
            is_current = schema and (not option or option in type(schema.default).model_fields)
            if not is_current and isinstance(table, dict) and option in table:
                values[name] = {other: value for other, value in table.items() if other != option}
                # The command line gives text, and a fingerprint holds the value in the type that it had.
                value: Any = TypeAdapter(Any if default is None else type(default)).validate_python(table[option])
                if value != default:
                    values[RETIRED] = {**values.get(RETIRED, {}), present_key(key): value}
                if not (schema or values[name]):
                    del values[name]
        return values

    @model_validator(mode="after")
    def _servers_are_named(self) -> Self:
        if self.teacher.url and not self.teacher.model:
            raise ValueError("teacher.url needs teacher.model, the model's name on that server")
        return self
