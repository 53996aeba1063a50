"""Converts tool schemas to Python signatures."""

import json
import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any, Literal

from appsec_gym.registry import JsonObject

_SCALAR_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}


def build_type_hint(schema: Any) -> Any:
    """Returns the annotation that best matches the JSON Schema `schema`. Objects map to `dict`."""
    if not isinstance(schema, Mapping):
        return Any
    if values := schema.get("enum"):
        return Literal[tuple(values)]
    json_type = schema.get("type")
    if isinstance(json_type, list):
        return reduce(operator.or_, (build_type_hint({**schema, "type": member}) for member in json_type))
    if json_type == "array":
        return list[build_type_hint(schema.get("items"))]  # type: ignore[misc]
    return dict if json_type == "object" else _SCALAR_TYPES.get(str(json_type), Any)


def get_description(name: str, schema: Mapping[str, Any]) -> str:
    """Returns the description in `schema`, or else `name`: some libraries require one for each argument."""
    return str(schema.get("description") or name.replace("_", " "))


def build_function_schema(tool: Mapping[str, Any]) -> JsonObject:
    """Returns `tool` as an OpenAI-style function, limited to what a signature and a docstring can express.

    Trainers derive tool schemas from Python functions, and demonstrations must contain identical text.
    """
    properties = {}
    for name, schema in tool["input_schema"]["properties"].items():
        simplified_schema, description = _simplify_schema(schema), get_description(name, schema)
        if _has_nested_schema(schema):
            full_schema = {key: value for key, value in schema.items() if key != "description"}
            description += f" Schema: {json.dumps(full_schema, separators=(',', ':'))}"
        properties[name] = {**simplified_schema, "description": description}
    parameters: JsonObject = {"type": "object", "properties": properties}
    if required := [name for name in properties if name in tool["input_schema"].get("required", [])]:
        parameters["required"] = required
    function = {"name": tool["name"], "description": tool["description"], "parameters": parameters}
    return {"type": "function", "function": function}


def _simplify_schema(schema: Any) -> JsonObject:
    if not isinstance(schema, Mapping) or not isinstance(schema.get("type"), str):
        return {}
    if schema["type"] == "array":
        return {"type": "array", "items": _simplify_schema(schema.get("items"))}
    return {key: schema[key] for key in ("type", "enum") if key in schema}


def _has_nested_schema(schema: Any) -> bool:
    return isinstance(schema, Mapping) and (
        bool(schema.keys() & {"properties", "oneOf", "anyOf"}) or _has_nested_schema(schema.get("items"))
    )
