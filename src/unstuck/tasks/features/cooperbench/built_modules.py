"""Copied into a task's environment, where Python imports it at start-up.

It finds the modules that building the project made, such as C extensions. They are kept out of the
workspace, whose content must not depend on a compiler.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class BuiltModules:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = Path(sys.prefix, "built", *name.split(".")[:-1])
        spec = PathFinder.find_spec(name, [str(package)])
        # A bare folder here must not pass for the project's package.
        return spec if spec and spec.origin else None


if __name__ == "built_modules":
    sys.meta_path.append(BuiltModules)
