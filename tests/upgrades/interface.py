"""Describe the public interface as JSON, and list what a later description breaks of an earlier one."""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path
from typing import get_args, get_type_hints

import typer
from pydantic import BaseModel

import selfrag
from selfrag.cli.main import app
from selfrag.domain.hooks import NAMES

REQUIRED = "<required>"
TEACHER = {"teacher.model": "frozen/t5", "teacher.retries": 0}
GRADED = {"id": "1", "question": "Why is PVC banned?", "passage": "PVC gives off chlorine.", "answer": "It is costly."}


def describe(domain, run, settings, run_cli):
    """``run`` is changed. ``settings`` name its models, and ``run_cli`` returns what a command prints."""
    return {
        "python": python_names() | python_results(domain, run, settings),
        "commands": commands(),
        "hooks": sorted(NAMES),
        "routes": routes(selfrag.create_app(run)),
        "json": json_fields(domain, run, settings, run_cli),
    }


def setting_defaults(domain):
    """Each setting's value where nothing sets it but the sample data set."""

    def flatten(table, prefix):
        for name, value in table.model_dump(mode="json").items():
            inner = getattr(table, name)
            yield from flatten(inner, f"{prefix}{name}.") if isinstance(inner, BaseModel) else [(prefix + name, value)]

    return dict(flatten(selfrag.load_domain(domain).task(profile="laptop").settings, ""))


def python_names():
    names = {}
    for name in selfrag.__all__:
        value = getattr(selfrag, name)
        names[name] = _class(value) if inspect.isclass(value) else {"parameters": signature(value)}
    for name in ("Run", "Document", "Question", "Answer"):
        names[name]["parameters"] = signature(getattr(selfrag, name))
    return names


def python_results(domain, run, settings):
    """A result's class is named by the call that returns it, as its own name and module are private."""
    with tempfile.TemporaryDirectory() as folder:
        results = {
            "Run.refresh()": selfrag.Run(run).refresh(),
            "export()": selfrag.export(run, Path(folder, "export")),
            "publish()": selfrag.publish(run, "frozen/workshop", dry_run=True),
            "preview()": selfrag.preview(domain, count=1, profile="laptop", settings=settings | TEACHER)[0],
        }
    task = {"task": {"parameters": signature(selfrag.load_domain(domain).task)}}
    attributes = {call: {"attributes": _attributes(type(result))} for call, result in results.items()}
    return attributes | {"load_domain()": {"methods": task}}


def _class(cls):
    methods = inspect.getmembers(cls, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    return {
        "attributes": _attributes(cls),
        "methods": {name: {"parameters": signature(method)} for name, method in methods if not name.startswith("_")},
    }


def _attributes(cls, parents=()):
    """Dotted paths to the fields and properties of a dataclass, and of the dataclasses that it holds."""
    if not dataclasses.is_dataclass(cls) or cls in parents:
        return []
    paths = [name for name, _ in inspect.getmembers(cls, lambda member: isinstance(member, property))]
    for name, hint in get_type_hints(cls).items():
        nested = (path for inner in (hint, *get_args(hint)) for path in _attributes(inner, (*parents, cls)))
        paths += [name, *(f"{name}.{path}" for path in nested)]
    return sorted(path for path in paths if not path.startswith("_"))


def signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return {
        each.name: {
            "position": None if each.kind is each.KEYWORD_ONLY else position,
            "by_name": each.kind is not each.POSITIONAL_ONLY,
            "default": REQUIRED if each.default is each.empty else repr(each.default),
        }
        for position, each in enumerate(parameters)
    }


def commands():
    verbs = {}
    for verb, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        parameters = {f"argument {number}": {"default": _default(each)} for number, each in enumerate(arguments, 1)}
        for option in (each for each in command.params if each not in arguments):
            usage = {"default": _default(option), "takes_value": not option.is_flag, "repeatable": option.multiple}
            parameters |= dict.fromkeys([*option.opts, *option.secondary_opts], usage)
        verbs[verb] = {"parameters": parameters}
    return verbs


def _default(parameter):
    return REQUIRED if parameter.required else repr(parameter.default)


def routes(application):
    document = application.openapi()

    def fields(schema, prefix="", parents=()):
        """Each field's dotted path, and whether its object must have it."""
        if reference := schema.get("$ref"):
            target = document["components"]["schemas"][reference.rpartition("/")[2]]
            return {} if reference in parents else fields(target, prefix, (*parents, reference))
        paths = {}
        for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
            paths |= fields(inner, prefix, parents) if isinstance(inner, dict) else {}
        for name, inner in schema.get("properties", {}).items():
            paths |= {prefix + name: name in schema.get("required", ())} | fields(inner, f"{prefix}{name}.", parents)
        return paths

    def body(message):
        return fields(message.get("content", {}).get("application/json", {}).get("schema", {}))

    return {
        f"{method.upper()} {path}": {
            "parameters": {
                name: {"default": REQUIRED if required else "<optional>"}
                for name, required in body(operation.get("requestBody", {})).items()
            },
            "responses": {status: sorted(body(response)) for status, response in operation["responses"].items()},
        }
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def json_fields(domain, run, settings, run_cli):
    set_flags = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    teacher_flags = [word for key, value in TEACHER.items() for word in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.jsonl")
        rows.write_text(json.dumps(GRADED), encoding="utf-8")
        calls = {
            "ask": [run, "What does a standard membership cost?"],
            "check": [domain, "--profile", "laptop", *set_flags],
            "domains": [],
            "eval": [run, "--ablations", "--reflection"],
            "grade": [run, rows],
            "presets": [run],
            "preview": [domain, "-n", 4, "--profile", "laptop", *set_flags, *teacher_flags],
            "search": [domain, "laser cutter", *set_flags],
            "tune": [run, "--trials", 0],
        }
        return {verb: sorted(key_paths(json.loads(run_cli(verb, *calls[verb], "--json")))) for verb in calls}


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for key, item in value.items() for path in (f"{prefix}.{key}", *key_paths(item, f"{prefix}.{key}"))
        }
    return set()


def breaking_changes(released, present, path=()):
    """A line for each thing that is gone or changed, and for each new required parameter. Additions are allowed."""
    place = " > ".join(path)
    if isinstance(released, list):
        return [f"{place} > {name} is gone" for name in released if name not in present]
    if not isinstance(released, dict):
        relaxed = (path[-1], released) in (("default", REQUIRED), ("position", None), ("repeatable", False))
        return [] if relaxed or released == present else [f"{place} was {released}, and is {present}"]
    changes = []
    for key, value in released.items():
        inner = (*path, key)
        changes += breaking_changes(value, present[key], inner) if key in present else [f"{' > '.join(inner)} is gone"]
    if path[-1:] == ("parameters",):
        added = present.keys() - released.keys()
        # A field that a new, optional object requires asks nothing of an old client.
        required = [name for name in added if present[name]["default"] == REQUIRED]
        changes += [
            f"{place} > {name} is new and required" for name in required if name.rpartition(".")[0] not in added
        ]
    return changes
