"""The parts of ``domain.toml`` that are not settings, and validation with messages that name the fix."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError

from selfrag.errors import SettingsError, suggest
from selfrag.formats import Format
from selfrag.settings.layers import RETIRED
from selfrag.settings.schema import Table

FORMAT = Format("domain", error=SettingsError)
NAME_PATTERN = r"^\w[\w.-]*$"
M = TypeVar("M", bound=BaseModel)


class Card(Table):
    title: str = ""
    summary: str = ""
    language: str = "en"
    licence: str = ""
    intended_use: str = ""
    limits: tuple[str, ...] = ()
    examples: tuple[Annotated[str, Field(pattern=r"\S", max_length=300)], ...] = Field(default=(), max_length=10)


class DataSet(Table):
    """Paths are relative to the plugin's folder.

    ``documents`` and ``questions`` name files, folders or ``hf://datasets/OWNER/NAME`` sets. With a ``manifest`` they
    name its files instead, and ``loader`` names a function of ``plugin.py`` that reads them in place of ours.
    """

    manifest: str = ""
    loader: str = ""
    documents: str | tuple[str, ...] = ()
    questions: str | tuple[str, ...] = ()
    description: str = ""
    licence: str = ""
    credit: str = ""
    model_written: bool = False
    public: bool = False  # whether an export may quote its documents and questions
    settings: dict[str, Any] = {}


class LabelSet(Table):
    """People's labels for the critic: ``loader`` names a function of ``plugin.py`` that reads the manifest's files.

    A run goes on without an ``optional`` set that cannot be fetched.
    """

    manifest: str
    loader: str
    licence: str = ""
    credit: str = ""
    optional: bool = False


class Spec(Table):
    format: int = FORMAT.version
    name: str = Field(pattern=NAME_PATTERN)
    default_data: str = ""
    card: Card = Card()
    data: dict[str, DataSet] = Field(min_length=1)
    labels: dict[str, LabelSet] = {}
    profile: dict[str, dict[str, Any]] = {}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Fix that line; a path with backslashes needs 'single quotes'."
        ) from error


def validate(model: type[M], values: Mapping[str, Any], source: str) -> M:
    """Build ``model``, or raise one line per wrong key, each led by ``source``."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            place = [str(part) for part in fault["loc"] if "[" not in str(part)]
            key = ".".join(place) or "settings"
            if fault["type"] == "extra_forbidden":
                lines.append(f'{source}: unknown setting "{key}". {suggest(place[-1], _keys(model, place[:-1]))}')
            elif fault["type"] == "tuple_type":
                lines.append(f'{source}: fix "{key}": it is a list, so put it in brackets, as in ["a", "b"] or [1, 2].')
            else:
                # The value is left out: it may be a secret in the wrong place.
                lines.append(f'{source}: fix "{key}": {fault["msg"].removeprefix("Value error, ")}.')
        raise SettingsError("\n".join(dict.fromkeys(lines))) from None


def _keys(model: type[BaseModel], place: list[str]) -> list[str]:
    for part in place:
        if field := model.model_fields.get(part):
            options = (field.annotation, *get_args(field.annotation))
            model = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), model)
    return [name for name in model.model_fields if name != RETIRED]
