"""Checks that the includes under src follow the layers in docs/architecture.md, and form no cycle."""

import graphlib
import re
import sys
from pathlib import Path

SOURCE_DIRECTORY = Path("src")

# The layers that each layer may include. It may also include whatever those may.
DEPENDENCIES: dict[str, list[str]] = {
    "core/base": [],
    "core/simd": ["core/base"],
    "core/math": ["core/simd"],
    "core/model": ["core/math"],
    "core/quant": ["core/math"],
    "core/embed": ["core/math"],
    "core/quality": ["core/model"],
    "core/ivf": ["core/quant", "core/model"],
    "core/train": ["core/quality"],
    "pg": ["core/embed", "core/ivf", "core/train"],
    "bgworker": ["pg"],
    "models": ["pg"],
    "jobs": ["models", "bgworker"],
    "index/storage": ["pg"],
    "index/heap": ["index/storage"],
    "index/scan": ["index/heap"],
    "index/verify": ["index/heap"],
    "index/build": ["index/heap", "models"],
    "index": ["index/build", "index/scan", "index/verify"],
    "executor": ["index"],
    "planner": ["executor"],
    "maintenance": ["index", "bgworker"],
    "functions": ["jobs", "maintenance", "planner"],
    ".": ["functions"],
}


def get_layer(path: Path) -> str:
    """Return the innermost directory of a path, relative to src, that is a layer."""
    return next(str(directory) for directory in path.parents if str(directory) in DEPENDENCIES)


def get_allowed_layers(layer: str) -> set[str]:
    return {layer}.union(*map(get_allowed_layers, DEPENDENCIES[layer]))


def read_includes(path: Path) -> list[Path]:
    """Return the quoted includes of a file: the project's headers and PostgreSQL's."""
    text = (SOURCE_DIRECTORY / path).read_text()
    return [Path(name) for name in re.findall(r'^\s*#\s*include\s*"([^"]+)"', text, re.MULTILINE)]


def find_violations() -> list[str]:
    paths = sorted(path.relative_to(SOURCE_DIRECTORY) for path in SOURCE_DIRECTORY.rglob("*.[ch]"))
    violations = []
    # A module is a .c file together with the header of the same name.
    module_graph: dict[str, set[str]] = {}
    for path in paths:
        layer = get_layer(path)
        module = str(path.with_suffix(""))
        if layer == "." and path.parent != Path():
            violations.append(f"{path} is in no layer")
        for header in read_includes(path):
            if header not in paths:
                if layer.startswith("core/"):
                    violations.append(f"{path} includes {header}, which is not part of the core")
            elif get_layer(header) not in get_allowed_layers(layer):
                violations.append(
                    f"{path} includes {header}, but {layer} may not depend on {get_layer(header)}"
                )
            elif (included_module := str(header.with_suffix(""))) != module:
                module_graph.setdefault(module, set()).add(included_module)
    try:
        graphlib.TopologicalSorter(module_graph).prepare()
    except graphlib.CycleError as error:
        violations.append("include cycle: " + " -> ".join(reversed(error.args[1])))
    return violations


if __name__ == "__main__":
    sys.exit("\n".join(find_violations()) or None)
