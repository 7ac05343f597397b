"""Reads YAML that people write: each value as it was typed, and no key twice."""

import re
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import yaml

# YAML 1.1 also reads 0100 as 64, 48:00:00 as seconds, no as false and 2024-01-02 as a date. Here those stay
# text, until the field that takes them says what they are.
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,99}",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.(inf|Inf|INF))",
    "merge": r"<<",
}


class TypedFloat(float):
    """A number that keeps its spelling for a field that takes text, where 1.10 is not 1.1."""

    text: str

    def __str__(self) -> str:
        return self.text


def parse_yaml(document: str | bytes, same_key: Callable[[str], Hashable] | None = str) -> Any:
    """Raises `yaml.YAMLError`. Keys repeat if `same_key` maps them alike, and with None the last one wins."""
    loader = _Loader(document)
    loader.same_key = same_key
    try:
        return loader.get_single_data()
    except (ValueError, RecursionError) as error:  # from a tag such as !!int, or nesting without end
        raise yaml.YAMLError(str(error)) from None
    finally:
        loader.dispose()


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(rf"({form})\Z")) for tag, form in _PLAIN_VALUES.items()
        ]
    }
    same_key: Callable[[str], Hashable] | None

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[Hashable, yaml.Node] = {}
        for key, _ in node.value:
            if not (self.same_key and isinstance(key, yaml.ScalarNode)):
                continue
            if (first := seen.setdefault(self.same_key(key.value), key)) is not key:
                lines = f"lines {first.start_mark.line + 1} and {key.start_mark.line + 1}"
                raise yaml.YAMLError(f"duplicate key {key.value}, on {lines}. Keep one.")
        return node

    def _typed_float(self, node: yaml.ScalarNode) -> TypedFloat:
        number = TypedFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number


_Loader.add_constructor("tag:yaml.org,2002:float", _Loader._typed_float)
