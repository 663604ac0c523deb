"""The prompts that a teacher follows, and the one that a chat server answers by: a plugin's own, or generic ones."""

import codecs
import traceback
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from selfrag.errors import SettingsError, suggest
from selfrag.files import fingerprint
from selfrag.records import Case
from selfrag.settings.schema import AnswerSettings
from selfrag.tokens import GROUPS, Group

GENERIC = Path(__file__).parent / "templates" / "prompts"
MAX_BYTES = 100_000
FIELDS = ("instruction", "passage", "preceding", "sentence")
ANSWER = "answer"

# The fields that cases of each group fill, from the fewest to the most.
_SHAPES: dict[Group, tuple[tuple[str, ...], ...]] = {
    "retrieve": (("instruction",), FIELDS),
    "relevance": (("instruction", "passage"),),
    "support": (("instruction", "passage", "sentence"), FIELDS),
    "utility": (("instruction", "sentence"),),
}
# No label can be right without these.
_REQUIRED_FIELDS: dict[Group, tuple[str, ...]] = {
    "retrieve": ("instruction", "passage", "sentence"),
    "relevance": ("instruction", "passage"),
    "support": ("passage", "sentence"),
    "utility": ("instruction", "sentence"),
}


class Prompts:
    """The prompts of the plugin in ``folder``. A case's text is a value in a template, and is never run as one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "prompts"
        plugin_paths = {name: self._folder / f"{name}.jinja" for name in (*GROUPS, ANSWER)}
        self.paths = {name: path if path.is_file() else GENERIC / path.name for name, path in plugin_paths.items()}
        self._templates: dict[str, Template] = {}

    @cached_property
    def digest(self) -> str:
        """Changes when the text of any of the teacher's prompts does."""
        return fingerprint([_read(self.paths[group]) for group in GROUPS])

    @cached_property
    def answer_digest(self) -> str:
        return fingerprint(_read(self.paths[ANSWER]))

    def render(self, case: Case) -> str:
        values = {name: getattr(case, name) for name in FIELDS}
        return self._render(case.group, values | {"labels": list(GROUPS[case.group])})

    def render_answer(self, question: str, passages: Sequence[str], answer: AnswerSettings) -> str:
        style = {"choices": list(answer.choices), "long": answer.style == "long"}
        return self._render(ANSWER, {"question": question, "passages": list(passages), **style})

    def require_answer_prompt(self) -> None:
        """Raise unless it renders, and shows the question and the passages."""
        question, passage = "the-question-of-a-trial-case", "the-passage-of-a-trial-case"
        self.render_answer(question, [], AnswerSettings())
        prompt = self.render_answer(question, [passage], AnswerSettings()).lower()
        for sentinel, fix in ((question, "{{ question }}"), (passage, '{{ passages | join("\\n\\n") }}')):
            if sentinel not in prompt:
                raise SettingsError(f"{self.paths[ANSWER]} leaves out what an answer needs. Add {fix}.")

    def _render(self, name: str, values: Mapping[str, object]) -> str:
        path = self.paths[name]
        if name not in self._templates:
            self._templates[name] = _compile(path, tuple(values))
        try:
            return self._templates[name].render(values).strip()
        except Exception as error:
            # Jinja gives the frames of a template from a string this file name, and the template's line numbers.
            lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "<template>"]
            place = f"{path}, line {lines[-1]}" if lines else path
            raise SettingsError(f"{place}: {str(error).rstrip('.')}. Fix or remove that expression.") from error

    def problems(self) -> list[str]:
        """One line for each problem that would stop or mislead a teacher."""
        messages = list(self._stray_files())
        for group in GROUPS:
            try:
                messages.extend(self._omissions(group))
            except SettingsError as error:
                messages.extend(str(error).splitlines())
        try:
            self.require_answer_prompt()
        except SettingsError as error:
            messages.extend(str(error).splitlines())
        return messages

    def _stray_files(self) -> Iterator[str]:
        names = [path.name for path in self.paths.values()]
        if self._folder.is_file():
            yield f"{self._folder} is a file. Make it a folder that holds any of {', '.join(names)}."
        for path in sorted(self._folder.glob("[!.]*")):
            ignored = path.name.endswith("~") or path.name.lower() in ("readme.md", "thumbs.db", "desktop.ini")
            if not ignored and not (path.name in names and path.is_file()):
                yield f"{path} is never read. Rename or remove it. {suggest(path.name.lower(), names)}"

    def _omissions(self, group: Group) -> Iterator[str]:
        path = self.paths[group]
        sentinels = {name: f"the-{name}-of-a-trial-case" for name in FIELDS}
        cases = [Case(group, **{name: sentinels[name] for name in shape}) for shape in _SHAPES[group]]
        fullest = [self.render(case) for case in cases][-1].lower()
        for name in _REQUIRED_FIELDS[group]:
            if sentinels[name] not in fullest:
                yield f"{path} never shows the {name}, which this judgement needs. Add {{{{ {name} }}}}."
        if missing := [label for label in GROUPS[group] if label.lower() not in fullest]:
            yield f'{path} never names {", ".join(missing)}. Ask for exactly one of {{{{ labels | join(", ") }}}}.'


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a prompt. Shorten it.")
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _compile(path: Path, variables: Sequence[str]) -> Template:
    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    del sandbox.globals["lipsum"], sandbox.filters["random"]  # the same case must give the same prompt
    try:
        tree = sandbox.parse(_read(path))
        if errors := sorted(dict.fromkeys(_template_errors(tree, variables))):
            raise SettingsError("\n".join(f"{path}, line {line}: {fault}" for line, fault in errors))
        return sandbox.from_string(tree)
    except TemplateSyntaxError as error:
        raise SettingsError(
            f"{path}, line {error.lineno}: {str(error.message).rstrip('.')}. "
            "Fix the Jinja syntax; literal braces go between {% raw %} and {% endraw %}."
        ) from error
    except RecursionError as error:
        raise SettingsError(f"{path} nests too deeply. Simplify it.") from error


def _template_errors(tree: nodes.Template, variables: Sequence[str]) -> Iterator[tuple[int, str]]:
    """What is wrong in any branch, whether or not a trial case takes it."""
    for node in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        yield node.lineno, "a prompt cannot read other files. Paste their text in."
    for attribute in tree.find_all(nodes.Getattr):
        if attribute.attr.startswith("_"):
            yield attribute.lineno, f'the sandbox forbids the attribute "{attribute.attr}". Remove it.'
    unknown = meta.find_undeclared_variables(tree) - set(variables)
    # Jinja also counts a name as undeclared when it is set in only some branches.
    unknown -= {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
    for name in tree.find_all(nodes.Name):
        if name.name in unknown:
            yield name.lineno, f'unknown variable "{name.name}". {suggest(name.name, variables)}'
