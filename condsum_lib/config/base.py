"""What the parameters of every notebook share: validation, YAML, and reading them from a running notebook."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    StringConstraints,
    ValidationError,
    WrapSerializer,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import resolve
from condsum_lib.support.plugins import Plugin, map_leaves, path_as_text

MAX_CHARACTERS = 100_000  # as written, and once every alias is replaced by what it stands for
MAX_DEPTH = 20
_KEY = "[key]"  # in the place of a problem, pydantic puts this after a key that is itself at fault
_TYPES = {
    "string": "text", "int": "a whole number", "float": "a number", "bool": "true or false", "list": "a list",
    "dict": "a mapping", "model": "a mapping",
}  # fmt: skip
_PLAIN = str | int | float | list | tuple | dict | PurePath | None


def _parse_yaml(value: Any) -> Any:
    try:
        return load_yaml(value, "it") if isinstance(value, str) else value
    except CondsumError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"{cause}. Write it as YAML, such as [a, b] or {{a: 1}}") from error


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _unless_auto(value: Any, handle: Callable[[Any], Any]) -> Any:
    return value if value == AUTO else handle(value)


def _plugin(value: Any) -> Plugin:
    return Plugin.of(_parse_yaml(value) if isinstance(value, str) and value.startswith("{") else value)


def _name_or_plugin(value: Any) -> str | Plugin:
    is_a_name = isinstance(value, str) and not re.fullmatch(rf"{PLUGIN}|\{{.*", value, re.DOTALL)
    return value if is_a_name else _plugin(value)


def _plugin_as_data(value: Any, info: SerializationInfo) -> Any:
    return value.data if isinstance(value, Plugin) and info.mode_is_json() else value


# A user's plug-in in any of its forms. A dump as JSON gives its name, or {class: its name, its arguments}.
PLUGIN = r".+\.py:\w+|[A-Z]\w*"
OwnPlugin = Annotated[Plugin, PlainValidator(_plugin, str | dict), PlainSerializer(_plugin_as_data)]
# Likewise, but other text than a class's name stays text, since it may name something built in.
NameOrPlugin = Annotated[
    str | Plugin, PlainValidator(_name_or_plugin, str | dict), PlainSerializer(_plugin_as_data)
]

# `papermill -p` passes lists and mappings as text: annotate such fields with this.
FromYaml = BeforeValidator(_parse_yaml)
OneIsAList = BeforeValidator(_as_list)

# A field that may be left to `resolution`. Its type is that of the value that it then has.
AUTO: Any = "auto"
_T = TypeVar("_T")
Auto = Annotated[_T, WrapValidator(_unless_auto), WrapSerializer(_unless_auto)]

# Names become folder names and figure labels, so they hold nothing that a shell or a page would interpret.
_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=_NAME)]


class Checked(BaseModel):
    """A frozen model that refuses unknown names, and whose errors read as advice."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)
    model_config["ser_json_inf_nan"] = "constants"  # a plug-in's argument may be infinite

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_not_a_number(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError("it must be a number")
        return value

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = error.errors()
        by_name: dict[str, list[ErrorDetails]] = {}
        for problem in problems:
            by_name.setdefault(_place(problem, values), []).append(problem)
        lines = []
        for name, found in by_name.items():
            # A union has a problem for each of its types. The one that fits the value says what is wrong.
            if fitting := [problem for problem in found if not _wanted_type(problem)]:
                lines += [cls._explain(name, problem) for problem in fitting]
            elif not any(other.startswith(f"{name}.") for other in by_name):
                lines.append(_refusal(name, found[0], _wrong_type(name, found)))
        raise CondsumError("\n".join(dict.fromkeys(lines)))

    @classmethod
    def _explain(cls, name: str, problem: ErrorDetails) -> str:
        kind, reason = problem["type"], problem["msg"].removeprefix("Value error, ")
        if kind in ("extra_forbidden", "invalid_key"):
            known = cls.model_fields if len(problem["loc"]) == 1 else ()
            return f"Unknown parameter {name!r}. {suggest(name, known) if known else ''}".strip()
        if kind == "missing":
            return f"Parameter {name} is missing."
        if kind == "literal_error":
            choices = ast.literal_eval(f"[{problem['ctx']['expected'].replace(' or ', ', ')}]")
            return f"{_refusal(name, problem)} {suggest(str(problem['input']), map(str, choices))}"
        if kind == "string_pattern_mismatch":
            is_a_name = problem["ctx"]["pattern"] == _NAME
            reason = "a name holds up to 64 letters, digits and _.+- and starts with a letter or digit"
            reason = reason if is_a_name else "it is not of the right form. See docs/parameters.md"
        if kind in ("too_short", "string_too_short") and problem["ctx"]["min_length"] == 1:
            reason = "it must not be empty"
        return (
            _refusal(name, problem, re.sub(r"^(Input|String) should", "it must", reason)) if name else reason
        )


def _place(problem: ErrorDetails, value: Any) -> str:
    """The keys that lead to a problem. Pydantic puts labels of its own among them, which no value has."""
    keys, parts = [], problem["loc"]
    for part in parts:
        with suppress(ValueError):
            value = _parse_yaml(value)
        inside = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        for key in inside if isinstance(inside, Mapping) else ():
            if str(key) == str(part):
                keys.append(str(key))
                value = inside[key]
    return ".".join([*keys, str(parts[-1])] if problem["type"] == "missing" else keys)


def _wanted_type(problem: ErrorDetails) -> str:
    """Empty if the value's type is not the problem."""
    match = re.fullmatch(r"(\w+?)_(type|parsing|from_float)", problem["type"])
    return _TYPES.get(match[1], "of another type") if match else ""


def _wrong_type(name: str, problems: Sequence[ErrorDetails]) -> str:
    reason = "it must be " + " or ".join(dict.fromkeys(map(_wanted_type, problems)))
    if _TYPES["string"] in reason and isinstance(problems[0]["input"], int | float):
        on_the_command_line = "" if "." in name else f", or pass it with `papermill -r {name} VALUE`"
        return f"{reason}. Quote it in YAML{on_the_command_line}"
    return reason


def _refusal(name: str, problem: ErrorDetails, reason: str = "") -> str:
    is_a_key = _KEY in problem["loc"]
    name, verb = (name.removesuffix(f".{problem['input']}"), "have the key") if is_a_key else (name, "be")
    shown = f"{problem['input']!r:.200}"  # it may be a whole dataset
    because = f": {reason[0].lower()}{reason[1:]}" if reason else ""
    return f"Parameter {name} cannot {verb} {shown}{because}{'' if reason.endswith(('.', '?')) else '.'}"


class Parameters(Checked):
    """The parameters that mean the same in every notebook."""

    data_dir: str = Field("data", description="raw files, which notebook 01 reads")
    out_dir: str = Field("reports/demo", description="built data, runs and scores")
    seed: int = Field(0, ge=0, lt=2**32, description="fixes every random choice")

    @model_validator(mode="before")
    @classmethod
    def _paths_are_text(cls, values: Any) -> Any:
        return map_leaves(path_as_text, values)

    @property
    def data_path(self) -> Path:
        return resolve(self.data_dir)

    @property
    def out_path(self) -> Path:
        return resolve(self.out_dir)

    @classmethod
    def reset_notebook(cls, namespace: dict[str, Any]) -> None:
        """Open the parameters cell with this: in a kernel, a variable outlives the line that set it."""
        for name, value in list(namespace.items()):
            if name == "params" or name in cls.model_fields or cls._is_typo(name, value):
                del namespace[name]

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Validate the parameters among a notebook's `globals()`. The notebook calls the result `params`."""
        # Variables stand in the order they were made, so those after `params` are the later cells' own.
        earlier = list(takewhile(lambda name: name != "params", namespace))
        for name in earlier:
            if cls._is_typo(name, namespace[name]):
                raise CondsumError(
                    f"Unknown parameter {name!r}. {suggest(name.lower(), cls.model_fields)} If it is a "
                    "variable of your own, give it a less similar name. Then run all cells."
                )
        names = [*cls.model_fields, *_injected_unknowns(namespace.get("In", []))]
        given = {name: namespace[name] for name in names if name in namespace}
        # A later cell may give a parameter's name to what it builds, as in `objective = Mine(params)`.
        return cls.check({name: v for name, v in given.items() if name in earlier or isinstance(v, _PLAIN)})

    @classmethod
    def _is_typo(cls, name: str, value: object) -> bool:
        if name in cls.model_fields or not isinstance(value, _PLAIN):
            return False
        likeness = 0.8 if len(name) > 4 else 0.75  # one wrong letter of five, or of four
        return bool(get_close_matches(name.lower(), cls.model_fields, cutoff=likeness))


def _injected_unknowns(cells: Sequence[str]) -> list[str]:
    """The names that papermill injected and that no earlier cell sets. It only logs a warning for those."""
    for place, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):
            declared, injected = (
                re.findall(r"^(\w+) *[=:]", text, re.M) for text in ("\n".join(cells[:place]), cell)
            )
            return [name for name in injected if name not in declared and not name.startswith("PAPERMILL_")]
    return []


def load_yaml(text: str | bytes, name: str, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """The value of a YAML document that a person wrote. `name` is what messages call it.

    PyYAML alone keeps the last of two equal keys, and has no limits.
    """
    if len(text) > MAX_CHARACTERS:
        raise CondsumError(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        if document := yaml.compose(text, loader):
            _check_expansion(document, name)
        return yaml.load(text, loader)
    except RecursionError:
        raise _too_deep(name) from None
    except CondsumError:
        raise
    except (yaml.YAMLError, ValueError) as error:  # a number or a date that Python refuses is a ValueError
        raise CondsumError(f"{name} is not valid YAML: {error}") from None


def _check_expansion(document: yaml.Node, name: str) -> None:
    """Visit the nodes as a reader of the value would: those behind an alias again, each time."""
    size, waiting = 0, [(document, 1)]
    while waiting:
        node, depth = waiting.pop()
        size += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if size > MAX_CHARACTERS:
            raise CondsumError(
                f"With its aliases expanded, {name} passes the limit of {MAX_CHARACTERS:,} characters."
            )
        if isinstance(node, yaml.CollectionNode) and depth > MAX_DEPTH:
            raise _too_deep(name)
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node, name)
            waiting += [(part, depth + 1) for pair in node.value for part in pair]


def _check_keys(mapping: yaml.MappingNode, name: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<":  # merges add up
            continue
        line = key.start_mark.line + 1
        if key.value in lines:
            where = f"line {line}" if lines[key.value] == line else f"lines {lines[key.value]} and {line}"
            raise CondsumError(
                f"{name} gives {key.value!r} twice ({where}), so the first would be ignored. Give it once."
            )
        lines[key.value] = line


def _too_deep(name: str) -> CondsumError:
    return CondsumError(f"{name} nests lists and mappings deeper than the limit of {MAX_DEPTH} levels.")
