"""Lists the public surface of the product, one entry on each line, for tests/cli/public_surface.txt."""

import inspect
import json
import pkgutil
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, get_args, get_origin
from unittest import mock

import typer
from pydantic import BaseModel

import robot_stack
from robot_stack import api
from robot_stack.cli.main import app

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"

JSON_COMMANDS = {
    "plan": "plan study-v1",
    "verify": "verify curated-v1",
    "episodes list": "episodes list augmented-v1",
    "episodes show": "episodes show study-v1 5f0a4cc9",
    "audit": "audit augmented-v1",
    "audit --features": "audit study-v1 --features --by viewpoint --image-encoder {0} --text-encoder {1}",
    "bridge": "bridge study-v1",
    "probe": "probe study-v1 --policy tiny",
    "power": "power 0.2 0.8",
    "report": "report study-v1",
    "export": "export study-v1 exported --format aloha",
    "import --preview": "import exported imported --preview preview.png",
    "import": "import exported imported",
    "audit-datasets": "audit-datasets exported --image-encoder {0} --text-encoder {1}",
    "augment viewpoint": "augment viewpoint study-v1 --include-held-out",
    "archive": "archive curated-v1 --jobs 1",
    "doctor": "doctor --rig sim --study study-v1",
}
"""They run in this order, on copies of the fixture studies."""

_KEYED_BY_FACTOR = {"factors", "tags"}


def commands(group=None, path="robot-stack"):
    """Each command, with its arguments in order, and its flags."""
    command = group or typer.main.get_command(app)
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for number, each in enumerate(arguments, 1):
        yield f"{path} argument {number}{_traits(each)}"
    for each in command.params:
        if each not in arguments:
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{path} {flag}{'' if each.is_flag else ' VALUE'}{_traits(each)}"
    for name, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from commands(each, f"{path} {name}")


def _traits(parameter):
    return ", required" * parameter.required + ", repeatable" * (parameter.multiple or parameter.nargs == -1)


def keys(path, annotation, drivers=None):
    """The keys under a section of a settings file, in every spelling, and the words that they take."""
    if get_origin(annotation) is Literal:
        yield from (f"{path} = {word}" for word in get_args(annotation))
    elif get_origin(annotation) is dict:
        yield from keys(f"{path}.NAME", get_args(annotation)[1])
    elif inspect.isclass(annotation) and not get_origin(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            for spelling in {name, field.validation_alias or name}:
                key = f"{path}{'' if path.endswith(' ') else '.'}{spelling}"
                yield key
                if drivers and name in drivers:
                    for driver, section in drivers[name].items():
                        yield from keys(f"{key}[{driver}]", section)
                elif name != "driver":
                    yield from keys(key, field.annotation)
    else:
        for each in get_args(annotation):
            yield from keys(path, each)


def study_keys():
    from robot_stack.design.tasks import TASKS

    for task in TASKS.values():
        yield from keys("study.yaml ", pkgutil.resolve_name(task))


def rig_keys():
    from robot_stack.drivers import table
    from robot_stack.drivers.rig_file import RigFile

    def in_every_spelling(drivers):
        older = {old: drivers[new] for old, new in table._OLDER_NAMES.items() if new in drivers}
        return {name: pkgutil.resolve_name(each) for name, each in (drivers | older).items()}

    tables = {"arm": table.ARMS, "cameras": table.CAMERAS, "teleop": table.TELEOP}
    return keys("rig.yaml ", RigFile, {section: in_every_spelling(each) for section, each in tables.items()})


def python_names():
    study = api.open_study(FIXTURES / "study-v1")
    instances = {api.Study: study, api.Episode: study.episodes[0], api.Step: next(study.episodes[0].steps())}
    instances[api.Trial] = study.trials[0]
    if robot_stack.__version__:
        yield "python robot_stack.__version__"
    for name in (*api.__all__, "LanguageAugmentation", "BridgeAugmentation"):
        thing, path = getattr(api, name), f"python robot_stack.api.{name}"
        yield path
        if thing in instances:
            for member in (each for each in dir(instances[thing]) if not each.startswith("_")):
                yield f"{path}.{member}"
                if inspect.ismethod(method := getattr(instances[thing], member)):
                    yield from _parameters(f"{path}.{member}", method)
        elif thing is not api.RobotStackError:
            yield from _parameters(path, thing)


def _parameters(path, function):
    for number, each in enumerate(inspect.signature(function).parameters.values(), 1):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else f"parameter {number}"
        yield f"{path} {place} {each.name}{'' if each.default is each.empty else f'={each.default!r}'}"


def launch_arguments():
    """Runs the launch files against a stand-in for `launch`, which only a ROS 2 installation has."""
    launch = mock.Mock(LaunchDescription=list)
    launch.DeclareLaunchArgument = lambda name, **details: SimpleNamespace(name=name, **details)
    with mock.patch.dict(sys.modules, {"launch": launch, "launch.actions": launch}):
        sys.modules.pop("robot_stack_ros.launching", None)
        files = {
            path.name: runpy.run_path(str(path))["generate_launch_description"]()
            for path in (Path(robot_stack.__file__).parents[1] / "launch").glob("*.launch.py")
        }
    for name, actions in files.items():
        for each in (action for action in actions if isinstance(action, SimpleNamespace)):
            yield f"launch {name} {each.name}:={getattr(each, 'default_value', 'REQUIRED')}"


def copy_of(study, folder):
    return shutil.copytree(FIXTURES / study, folder / study)


def json_fields(cli, encoders):
    """Fills the current folder. `cli` runs a command, as the fixture of that name does."""
    for name in ("study-v1", "curated-v1", "augmented-v1"):
        copy_of(name, Path())
    for name, line in JSON_COMMANDS.items():
        result = cli(*(word.format(*encoders) for word in shlex.split(line)), "--json")
        assert result.out, result.err
        yield from _fields(f"json {name}: ", json.loads(result.out))


def _fields(path, value):
    if isinstance(value, list):
        for each in value:
            yield from _fields(f"{path.removesuffix('.')}[].", each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield path + key
            if key not in _KEYED_BY_FACTOR or isinstance(each, list):
                yield from _fields(f"{path}{key}.", each)
