"""Finding a plugin: a folder, then ``./domains``, then entry points, then the bundled ones."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from selfrag.domain.plugin import Domain
from selfrag.errors import SettingsError, suggest
from selfrag.progress import warn

ENTRY_POINTS = "selfrag.domains"


@dataclass(frozen=True)
class Location:
    folder: Path
    origin: str


def bundled_root() -> Path:
    """The folder that holds ``domains`` and ``corpora``: inside an installed package, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "_bundled" if (package / "_bundled").is_dir() else package.parents[1]


def locations() -> dict[str, Location]:
    """Every plugin that can be loaded by name, with where it comes from."""
    plugins = {name: Location(folder, "bundled") for name, folder in _plugins_in(bundled_root() / "domains").items()}
    for entry in entry_points(group=ENTRY_POINTS):
        if folder := _package_folder(entry):
            plugins[entry.name] = Location(folder, "installed")
    for name, folder in _plugins_in(Path("domains").resolve()).items():
        if name not in plugins or plugins[name].folder != folder:
            plugins[name] = Location(folder, "local")
    return dict(sorted(plugins.items()))


def load_domain(name: str | Path) -> Domain:
    """Load the plugin in a folder, or the one with that name."""
    path = Path(name).expanduser()
    if path.name == "domain.toml":
        path = path.parent
    if (path / "domain.toml").is_file():
        return Domain.read(path)
    known = locations()
    if str(name) in known:
        return Domain.read(known[str(name)].folder)
    cause = f"{path} holds no domain.toml." if path.is_dir() else f'There is no domain "{name}".'
    raise SettingsError(f"{cause} {suggest(str(name), known)} To make one, run: selfrag new NAME --docs FOLDER")


def _plugins_in(parent: Path) -> dict[str, Path]:
    return {path.parent.name: path.parent for path in parent.glob("[!.]*/domain.toml")}


def _package_folder(entry: EntryPoint) -> Path | None:
    """An entry point names a package that holds ``domain.toml``."""
    try:
        spec = find_spec(entry.module)
    except ImportError:
        spec = None
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        if (folder / "domain.toml").is_file():
            return folder
    warn(f'The entry point "{entry.name}" names {entry.module}, which holds no domain.toml. Reinstall or remove it.')
    return None
