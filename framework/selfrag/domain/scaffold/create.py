"""Writing a new plugin that runs unedited."""

import os
import re
import shutil
from pathlib import Path

from selfrag.domain.discovery import load_domain
from selfrag.domain.plugin import Domain
from selfrag.domain.prompts import Prompts
from selfrag.domain.scaffold.like import copy_plugin
from selfrag.domain.scaffold.paths import HUB, copy_files, reference
from selfrag.domain.scaffold.render import TEMPLATES, fill, setting_tables
from selfrag.domain.schema import FORMAT, NAME_PATTERN
from selfrag.errors import SettingsError
from selfrag.files import write_text

MAX_NAME = 60


def create_domain(
    name: str, *, docs: str | None = None, questions: str | None = None, like: str | None = None, package: bool = False
) -> Domain:
    """Write ``./domains/NAME``, whole or not at all. The user's files are referred to, never copied."""
    _check_name(name, package)
    folder = Path("domains").resolve() / name
    if os.path.lexists(folder):
        raise SettingsError(f"{folder} exists, and is never overwritten. Choose another name, or remove it first.")
    if questions is not None and docs is None:
        raise SettingsError("--questions needs the documents that answer them. Add --docs PATH.")
    # A package is installed elsewhere, where a relative path to the user's files would lead nowhere.
    data = {
        key: _source(flag, given, folder, package)
        for key, flag, given in (("documents", "--docs", docs), ("questions", "--questions", questions))
        if given is not None
    }
    source = None if like is None else load_domain(like)
    staging = folder.with_name(f".{name}.{os.getpid()}.tmp")
    try:
        staging.mkdir(parents=True)
        if source:
            copy_plugin(source, staging, name, data, absolute=package)
        else:
            _write_fresh(staging, name, data)
        _add_missing(staging)
        if package:
            _add_package(staging, name)
        Domain.read(staging)
        staging.rename(folder)
    except OSError as error:
        raise SettingsError(f"Cannot write {folder}: {error}. Check that path, or work in another folder.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return Domain.read(folder)


def _check_name(name: str, package: bool) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > MAX_NAME or name.endswith((".", ".toml")):
        raise SettingsError(
            f'"{name}" cannot name a domain. Use up to {MAX_NAME} letters, digits, "-" and "_", such as "hr-policies". '
            "The folder of your documents goes after --docs."
        )
    if package and not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
        raise SettingsError(f'"{name}" cannot name a package. Use ASCII, with a letter or digit at each end.')


def _source(flag: str, given: str, folder: Path, absolute: bool) -> str:
    if "://" in given:
        if not re.fullmatch(rf"{HUB}[\w.-]+/[\w.-]+\S*", given):
            raise SettingsError(f'{flag} takes a path or {HUB}OWNER/NAME, not "{given}". Download other URLs first.')
        return given
    path = Path(given).expanduser()
    try:
        if not given or not path.exists():
            raise SettingsError(f'{flag}: "{given}" does not exist (looked from {Path.cwd()}). Check the path.')
        if path.is_dir() and not any(path.iterdir()):
            raise SettingsError(f'{flag}: the folder "{given}" is empty. Put the files in it first.')
    except OSError as error:
        raise SettingsError(f'{flag}: cannot read "{given}": {error.strerror}. Check the path.') from error
    return reference(path, folder, absolute=absolute)


def _write_fresh(staging: Path, name: str, data: dict[str, str]) -> None:
    if not data:
        copy_files(TEMPLATES / "sample", staging / "sample")
    write_text(
        staging / "domain.toml",
        fill("domain.toml", format=FORMAT.version, name=name, data=data, tables=setting_tables()),
    )


def _add_missing(staging: Path) -> None:
    for path in Prompts(staging).paths.values():
        if not path.is_relative_to(staging):
            copy_files(path, staging / "prompts" / path.name)
    if not (staging / "plugin.py").exists():
        write_text(staging / "plugin.py", fill("plugin.py"))


def _add_package(staging: Path, name: str) -> None:
    module = "selfrag_domain_" + re.sub(r"[\W_]+", "_", name.lower())
    write_text(staging / "pyproject.toml", fill("pyproject.toml", name=name, module=module))
    write_text(staging / "tests" / f"test_{module}.py", fill("test_plugin.py", name=name))
