"""The optional functions of a plugin's ``plugin.py``."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from selfrag.errors import SelfRAGError, SettingsError
from selfrag.files import file_sha256

_RETURNS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "verify": (lambda result: isinstance(result, list | tuple | set), "a list of the broken rules, or an empty one"),
    "metric": (
        lambda result: hasattr(result, "__float__") and 0 <= round(float(result), 6) <= 1,
        "a number from 0 to 1",
    ),
    "normalise_answer": (lambda result: isinstance(result, str), "a string"),
    "environment": (lambda result: isinstance(result, str), "a string"),
}
NAMES = (*_RETURNS, "nlp", "index_terms", "expand_query", "glossary", "objectives")


class Hooks:
    """Runs ``plugin.py`` on first use. Besides the loaders that data sets name, it may define:

    - ``nlp() -> spacy.Language``: the pipeline that finds sentences.
    - ``index_terms(document, passages) -> list[str]``: for each passage's text, more words to find it by.
    - ``expand_query(query, glossary) -> str``: the words to search for.
    - ``glossary(document) -> dict[str, str]``: terms that a document defines, gathered for ``expand_query``.
    - ``normalise_answer(text) -> str``: applied to predictions and gold answers before scoring.
    - ``metric(prediction, gold) -> float``: from 0 to 1, in place of the answer style's metric.
    - ``objectives() -> dict[str, Callable[[Answer, Question], float]]``: more for a study to maximise, from 0 to 1.
    - ``verify(sentence, passage) -> list[str]``: the rules that a cited sentence breaks.
    - ``environment() -> str``: anything outside the plugin that changes what the hooks return.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def digest(self) -> str:
        """The sha256 of the code; empty when there is none."""
        return file_sha256(self.path) if self.path.is_file() else ""

    @cached_property
    def _module(self) -> ModuleType:
        module = ModuleType(f"selfrag_plugin_{self.digest[:16]}")
        if self.digest:
            module.__file__ = str(self.path)
            sys.modules[module.__name__] = module  # dataclasses look their module up
            # Compiled here, so that no cached bytecode is read from or written to the plugin's folder.
            with self.blamed():
                exec(compile(self.path.read_bytes(), self.path, "exec"), module.__dict__)
        return module

    def get(self, name: str) -> Callable[..., Any] | None:
        """The hook of that name, if the plugin has it."""
        hook = getattr(self._module, name, None)
        if not callable(hook):
            return None

        @wraps(hook)
        def checked(*arguments: Any, **named: Any) -> Any:
            with self.blamed():
                result = hook(*arguments, **named)
                if name == "verify" and (result is None or isinstance(result, Iterator)):
                    result = list(result or ())
            if name in _RETURNS and not _RETURNS[name][0](result):
                raise SettingsError(f"{self.path}: {name} returned {result!r:.60}. Return {_RETURNS[name][1]}.")
            return result

        return checked

    def misspelt(self) -> list[str]:
        """A warning for each function that is nearly the name of a hook which the plugin lacks."""
        defined = vars(self._module)
        undefined = [name for name in NAMES if name not in defined]
        return [
            f'{self.path}: "{name}" is no hook, and selfrag never calls it. Did you mean "{close[0]}"?'
            for name, value in defined.items()
            if getattr(value, "__module__", None) == self._module.__name__ and not name.startswith("_")
            if (close := get_close_matches(name, undefined, n=1, cutoff=0.8))
        ]

    def identity(self) -> str:
        """Changes whenever the hooks may behave differently."""
        environment = self.get("environment")
        return self.digest + (environment() if environment else "")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn an exception in the plugin's code into a ``SettingsError`` that names its line."""
        try:
            yield
        except SelfRAGError:
            raise
        except Exception as error:
            lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(self.path)]
            place = f"{self.path}, line {lines[-1]}" if lines else self.path
            raise SettingsError(f"{place}: {type(error).__name__}: {error}. Fix the plugin's code.") from error
