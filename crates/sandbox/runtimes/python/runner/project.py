"""Serves an in-memory project to `import` and `open` as if its files were under `ROOT`."""

import builtins
import importlib.abc
import importlib.machinery
import io
import linecache
import os
import sys
import traceback
import types
from typing import Any

from .determinism import set_attrs

ROOT = "/project/"
original_open = io.open


class Project(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, files: dict[str, str], imports: list[str]) -> None:
        self.files = files
        self.directories = {path[:end] for path in files for end, char in enumerate(path) if char == "/"}
        self.importable = {*imports, *(path.partition("/")[0].removesuffix(".py") for path in files)}
        self.builtins = {**vars(builtins), "__import__": self.checked_import, "open": self.open}
        self.module_names: list[str] = []

    def install_hooks(self) -> None:
        sys.meta_path.insert(0, self)
        set_attrs(io, open=self.open)

    def remove_hooks(self) -> None:
        sys.meta_path.remove(self)
        set_attrs(io, open=original_open)
        linecache.clearcache()
        for name in self.module_names:
            del sys.modules[name]

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        stem = name.replace(".", "/")
        is_module = f"{stem}.py" in self.files and f"{stem}/__init__.py" not in self.files
        if not is_module and stem not in self.directories:
            return None
        origin = ROOT + stem + (".py" if is_module else "/__init__.py")
        spec = importlib.machinery.ModuleSpec(name, self, origin=origin)
        spec.has_location = True
        spec.submodule_search_locations = None if is_module else [ROOT + stem]
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        path = module.__file__ or ""
        source = self.files.get(path.removeprefix(ROOT), "")
        self.module_names.append(module.__name__)
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        vars(module)["__builtins__"] = self.builtins
        exec(compile(source.encode(), path, "exec", dont_inherit=True), vars(module))

    def checked_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        # The interpreter's own imports, such as the one in `strptime`, pass a list as `fromlist`.
        if level == 0 and not isinstance(fromlist, list) and name.partition(".")[0] not in self.importable:
            message = f"No module named {name!r} in the project or among the allowed imports"
            raise ModuleNotFoundError(message, name=name)
        return __import__(name, globals, locals, fromlist, level)

    def open(self, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if not isinstance(file, int) and set(mode) <= set("rbt"):
            path = os.path.normpath(os.path.join(ROOT, os.fsdecode(file)))
            if (text := self.files.get(path.removeprefix(ROOT))) is not None:
                return io.BytesIO(text.encode()) if "b" in mode else io.StringIO(text, newline=None)
        return original_open(file, mode, *arguments, **options)


def format_traceback(error: BaseException) -> str:
    """Returns the traceback of `error`, limited to the last 12 frames in the project's files."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    lines = ["Traceback (most recent call last):\n"]
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(ROOT)]
    for frame in frames[-12:]:
        lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n')
    return "".join(lines + traceback.format_exception_only(error)).replace(ROOT, "")
