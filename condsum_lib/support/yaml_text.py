"""Reading YAML that a person wrote. PyYAML alone keeps the last of two equal keys, and has no limits."""

from collections.abc import Iterator
from typing import Any

import yaml

from condsum_lib.errors import CondsumError

MAX_CHARACTERS = 100_000  # as written, and once every alias is replaced by what it stands for
MAX_DEPTH = 20


def load_yaml(text: str | bytes, name: str, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """The value of a YAML document. `name` is what messages call it."""
    if len(text) > MAX_CHARACTERS:
        raise CondsumError(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        _check_depth(yaml.parse(text, loader), name)
        if document := yaml.compose(text, loader):
            _check_expansion(document, name)
        return yaml.load(text, loader)
    except CondsumError:
        raise
    except (yaml.YAMLError, ValueError) as error:  # a number or a date that Python refuses is a ValueError
        raise CondsumError(f"{name} is not valid YAML: {error}") from None


def _check_depth(events: Iterator[yaml.Event], name: str) -> None:
    """This comes first, since PyYAML composes a document by recursion."""
    depth = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise _too_deep(name)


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
