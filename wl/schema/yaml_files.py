"""Reading a YAML file of settings."""

from pathlib import Path
from typing import Any

import yaml

from wl.schema.errors import WlError


def read_yaml(path: Path) -> dict[str, Any]:
    """A key or section given twice is an error: YAML would drop the first in silence."""
    content = path.read_bytes()
    try:
        values = yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise WlError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise WlError(f"{path}: expected `key: value` lines")
    lines: dict[str, int] = {}  # by dotted key, so that `train.seed` and `seed` under `train` are one

    def note_keys(node: yaml.Node | None, prefix: str, parents: tuple[yaml.Node | None, ...]) -> None:
        for key, value in node.value if isinstance(node, yaml.MappingNode) and node not in parents else ():
            name, line = f"{prefix}{key.value}", key.start_mark.line + 1
            if name in lines:
                raise WlError(f"{path}, line {line}: {name} is given twice, first at line {lines[name]}")
            lines[name] = line
            note_keys(value, f"{name}.", (*parents, node))

    note_keys(yaml.compose(content, yaml.SafeLoader), "", ())
    return values
