"""Points an editable install at the job's copy, where no mount can do it.

Python imports this at start-up, after `.pth` files have added the user's folder.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

FOLDER = os.environ.get("PIECEWORK_FOLDER", "")
COPY = os.environ.get("PIECEWORK_COPY", "")


def repoint(path: str) -> str:
    ours = os.path.dirname(os.path.dirname(COPY))
    if (path + "/").startswith(FOLDER + "/") and not path.startswith(ours):
        return COPY + path[len(FOLDER) :]
    return path


class Repointer:
    """Corrects the import hooks that editable installs use in place of a path."""

    def __init__(self, hooks: list[object]) -> None:
        self.hooks = hooks

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        for hook in self.hooks:
            found = getattr(hook, "find_spec", lambda *_: None)(name, path, target)
            if found and found.origin and repoint(found.origin) != found.origin:
                return spec_from_file_location(name, repoint(found.origin))
        return None


def run_the_users_own() -> None:
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if FOLDER and COPY:
    sys.path[:] = [repoint(path) for path in sys.path]
    hooks: list[object] = [
        hook
        for hook in sys.meta_path
        if "editable" in str(getattr(hook, "__module__", "")).lower()
    ]
    if hooks:
        first = min(index for index, hook in enumerate(sys.meta_path) if hook in hooks)
        sys.meta_path.insert(first, Repointer(hooks))
run_the_users_own()
