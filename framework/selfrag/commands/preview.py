"""What a prompted teacher makes of a domain's prompts, before a run pays for all its labels."""

from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

from selfrag import tokens
from selfrag.commands.domain_index import indexed
from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.errors import SettingsError, suggest
from selfrag.labeling.cases import Cases
from selfrag.labeling.prompted import REPLY_TOKENS, PromptedTeacher
from selfrag.labeling.synthetic.evidence import choose_evidence
from selfrag.models.chat_cache import CHARACTERS_PER_TOKEN, CachedChat
from selfrag.progress import note
from selfrag.records import Case, Question
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples
from selfrag.run.server_trust import remember_servers
from selfrag.run.synthetic import synthesize
from selfrag.text.sentences import shortened

STAND_IN = "HuggingFaceTB/SmolLM2-360M-Instruct"
SAMPLE = 40


@dataclass(frozen=True)
class Previewed:
    """``label`` is None where no reply named one. ``case.gold`` is what the data implies, and was not shown."""

    case: Case
    prompt: str
    reply: str
    label: str | None


def preview_task(task: Task, count: int, group: str | None) -> list[Previewed]:
    prompts, config = Prompts(task.domain.folder), task.settings.teacher
    if group and group not in tokens.GROUPS:
        raise SettingsError(f'There is no prompt "{group}". {suggest(group, tokens.GROUPS)}')
    if problems := prompts.problems():
        raise SettingsError("\n".join(problems))
    remember_servers(task)
    with indexed(task) as components:
        size = max(count, SAMPLE)
        questions = components.run.corpus.questions("train") or synthesize(components, ["train"], size)
        groups = [cases for name, cases in _sample(components, questions, size).items() if group in (None, name)]
    cases = list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), count))
    if not config.model:
        note(f"With no teacher.model, a run reads only their rules and examples. {STAND_IN}, a weak one, stands in.")
    chat = CachedChat.of(task.settings, "teacher") if config.model else CachedChat(STAND_IN, "", task.settings.device)
    teacher = PromptedTeacher(chat, prompts, config.retries)
    replies = teacher.replies([replace(case, gold=None) for case in cases])
    return [Previewed(c, prompts.render(c), reply, label) for c, (label, reply) in zip(cases, replies, strict=True)]


def teacher_tokens(components: Components) -> int:
    """About how many tokens a prompted teacher reads and writes if it is asked ``teacher.rows`` of each group."""
    prompts = Prompts(components.run.task.domain.folder)
    questions = components.run.corpus.questions("train") or _stand_ins(components)
    sizes = [
        [len(prompts.render(case)) for case in cases]
        for cases in _sample(components, questions, SAMPLE).values()
        if cases
    ]
    each = sum(sum(group) / len(group) / CHARACTERS_PER_TOKEN + REPLY_TOKENS for group in sizes)
    return round(each * components.run.settings.teacher.rows)


def _stand_ins(components: Components) -> list[Question]:
    """Each asks for a sentence by its first words. That gives a synthetic question's size, and needs no model."""
    run = components.run
    evidence = choose_evidence(run.corpus.passages(), SAMPLE, load_nlp(run.task.hooks), run.settings.seed)
    return [
        Question(str(index), shortened(item.text, 10), (item.text,), item.passage.doc, gold=(item.passage.id,))
        for index, item in enumerate(evidence)
    ]


def _sample(components: Components, questions: list[Question], count: int) -> dict[str, list[Case]]:
    """Cases as the ``label`` stage makes them."""
    settings = components.run.settings
    examples = answer_examples(components, components.run.sample(questions, "train", count), "label")
    closed = settings.answer.style == "closed"
    return {
        group: [case for example in examples for case in Cases(example, closed).examples(group)]
        for group in tokens.GROUPS
    }
