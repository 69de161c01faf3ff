"""Validated settings, with dotted `key=value` overrides."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from wl.schema.errors import WlError

Precision = Literal["auto", "bf16", "fp16", "fp32"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, origin: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] != "extra_forbidden":
                raise WlError(f"{origin}: {key or 'settings'}: {problem['msg']}, not {problem['input']!r}") from None
            close = difflib.get_close_matches(key, cls.dotted_keys(), n=1, cutoff=0.5)
            raise WlError(f"{origin}: unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")) from None

    @classmethod
    def dotted_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            nested = field.default.dotted_keys() if isinstance(field.default, Settings) else []
            keys += [f"{name}.{key}" for key in nested] or [name]
        return keys

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False)

    def updated(self, changes: Mapping[str, Any], origin: object = "settings") -> Self:
        """A copy with `changes`, whose keys may be nested or dotted."""
        return self.parse(merged(self.model_dump(), changes), origin)


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    changes = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise WlError(f"expected key=value, not {override!r}")
        try:
            changes[key] = yaml.safe_load(value)
        except yaml.YAMLError:
            raise WlError(f"{key}: cannot read the value {value!r}") from None
    return changes


def merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(values)
    for dotted, change in changes.items():
        key, _, rest = str(dotted).partition(".")
        value = {rest: change} if rest else change
        old = result.get(key)
        result[key] = merged(old, value) if isinstance(old, dict) and isinstance(value, Mapping) else value
    return result
