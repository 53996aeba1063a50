"""Keeps the frameworks and the standard library importable in a process that cannot open files."""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import mmap
import os
import sys
import types
from collections.abc import Iterator

SKIPPED_DIRECTORIES = {"__pycache__", "gis", "idlelib", "lib2to3", "locale", "pydoc_data", "test", "tkinter"}
# A confined process cannot load native modules, and the standard library imports these lazily.
NATIVE_MODULES = ("_multibytecodec", "_queue", "_statistics", "array", "unicodedata", "zlib")
COMMON_MODULES = ("_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "urllib.parse")


def find_python_files(directory: str, package: str = "") -> Iterator[tuple[str, str]]:
    for entry in os.scandir(directory):
        if entry.name.endswith(".py"):
            yield package + entry.name.removesuffix(".py"), entry.path
        elif entry.name.isidentifier() and entry.name not in SKIPPED_DIRECTORIES and entry.is_dir():
            yield from find_python_files(entry.path, f"{package}{entry.name}.")


class Library(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports pure-Python modules from one memory mapping, whose pages a fork loads only on access."""

    def __init__(self, roots: list[str], memory_file: int) -> None:
        self.ranges: dict[str, tuple[int, int]] = {}
        with open(memory_file, "w+b") as archive:
            for root in roots:
                for name, path in find_python_files(root):
                    with open(path, "rb") as source:
                        self.ranges[name] = (archive.tell(), archive.tell() + archive.write(source.read()))
            archive.flush()
            self.sources = mmap.mmap(archive.fileno(), 0, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        for stem in (f"{name}.__init__", name):
            if stem in self.ranges:
                spec = importlib.machinery.ModuleSpec(name, self, origin=stem, is_package=stem != name)
                spec.has_location = True
                return spec
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        stem = module.__file__ or ""
        start, end = self.ranges[stem]
        module.__file__ = f"/{stem.replace('.', '/')}.py"
        if hasattr(module, "__path__"):
            module.__path__ = [os.path.dirname(module.__file__)]
        exec(compile(self.sources[start:end], module.__file__, "exec", dont_inherit=True), vars(module))


def install_finder(imports: list[str], memory_file: int) -> None:
    for name in (*imports, *COMMON_MODULES):
        importlib.import_module(name)
    for name in NATIVE_MODULES:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    sys.meta_path.append(Library([os.path.dirname(os.__file__), sys.path[-1]], memory_file))
