"""Fails if the source files of any Rust crate import each other in a cycle.

    check_module_cycles.py CRATE_DIRECTORY...

A file depends on the file that defines each item that it names, whether through `use`, a qualified path or a
re-export. `mod` declarations, `pub use` re-exports and `#[cfg(test)]` modules are not dependencies.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import networkx
import tree_sitter_rust
from tree_sitter import Language, Node, Parser

RustPath = tuple[str, ...]
PARSER = Parser(Language(tree_sitter_rust.language()))


@dataclass
class Module:
    file: Path
    parent: "Module | None"
    children: "dict[str, Module]" = field(default_factory=dict)
    #: Each name that a `use` declaration binds, with its path.
    aliases: dict[str, RustPath] = field(default_factory=dict)
    references: set[RustPath] = field(default_factory=set)


def get_text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def split_path(node: Node | None) -> RustPath:
    return tuple(get_text(node).split("::")) if node else ()


def expand_use_tree(node: Node, prefix: RustPath = ()) -> Iterator[tuple[str, RustPath]]:
    """Yields the bound name and the full path of each leaf of a `use` tree."""
    if node.type in ("use_list", "scoped_use_list"):
        prefix += split_path(node.child_by_field_name("path"))
        for child in (node.child_by_field_name("list") or node).named_children:
            yield from expand_use_tree(child, prefix)
    else:
        path = prefix + split_path(node.child_by_field_name("path") if node.type == "use_as_clause" else node)
        path = path[:-1] if path[-1] == "self" else path
        yield get_text(node.child_by_field_name("alias")) or path[-1], path


def get_attributes(node: Node) -> Iterator[str]:
    sibling = node.prev_named_sibling
    while sibling and sibling.type in ("attribute_item", "line_comment"):
        yield get_text(sibling)
        sibling = sibling.prev_named_sibling


def find_module_files(declaration: Node, file: Path) -> list[Path]:
    """Returns the files that `mod NAME;` can refer to, the `path` attribute's first."""
    name = get_text(declaration.child_by_field_name("name"))
    directory = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    attributes = [text for text in get_attributes(declaration) if 'path = "' in text]
    candidates = [file.parent / text.split('path = "')[1].split('"')[0] for text in attributes]
    candidates += [directory / f"{name}.rs", directory / name / "mod.rs"]
    return [candidate for candidate in candidates if candidate.exists()]


def parse_module(file: Path, parent: Module | None) -> Module:
    module = Module(file, parent)
    pending = [PARSER.parse(file.read_bytes()).root_node]
    while pending:
        node = pending.pop()
        if node.type == "mod_item" and "#[cfg(test)]" in get_attributes(node):
            continue
        if node.type == "mod_item" and not node.child_by_field_name("body"):
            name = get_text(node.child_by_field_name("name"))
            module.children[name] = parse_module(find_module_files(node, file)[0], module)
        elif node.type == "use_declaration" and (tree := node.child_by_field_name("argument")):
            is_reexport = node.children[0].type == "visibility_modifier"
            for name, path in expand_use_tree(tree):
                module.aliases[name] = path
                module.references |= set() if is_reexport else {path}
        elif node.type in ("scoped_identifier", "scoped_type_identifier"):
            module.references.add(split_path(node))
        else:
            if node.type in ("identifier", "type_identifier"):
                module.references.add((get_text(node),))
            elif node.type == "token_tree":
                module.references |= find_macro_paths(node)
            pending.extend(node.named_children)
    return module


def find_macro_paths(token_tree: Node) -> set[RustPath]:
    """Returns the qualified paths among a macro's arguments, which the parser leaves as tokens."""
    paths: list[list[str]] = [[]]
    for token in token_tree.children:
        if token.type == "::":
            continue
        if token.prev_sibling and token.prev_sibling.type != "::":
            paths.append([])
        paths[-1].append(get_text(token))
    return {tuple(path) for path in paths if len(path) > 1}


def resolve_path(module: Module, path: RustPath, root: Module) -> Module | None:
    """Returns the module that defines the item at `path`, or `None` for an item of another crate."""
    current = module
    for index, segment in enumerate(path):
        if segment == "crate":
            current = root
        elif segment == "super":
            current = current.parent or root
        elif segment in current.children:
            current = current.children[segment]
        elif segment in current.aliases and current.aliases[segment][0] != segment:
            return resolve_path(current, current.aliases[segment] + path[index + 1 :], root)
        elif segment != "self":
            return current if index > 0 else None
    # A bare module name is a namespace, or a local variable of the same name.
    return None


def walk_modules(module: Module) -> Iterator[Module]:
    yield module
    for child in module.children.values():
        yield from walk_modules(child)


def find_cycles(root_file: Path) -> list[str]:
    """Describes each set of files that depend on each other, with the items that link them."""
    root = parse_module(root_file, None)
    graph = networkx.DiGraph()
    for module in walk_modules(root):
        for path in sorted(module.references):
            target = resolve_path(module, path, root)
            if target and target is not module:
                graph.add_edge(module.file, target.file, item="::".join(path))
    return [
        "\n".join(f"  {source} -> {target} ({item})" for source, target, item in sorted(edges))
        for files in networkx.strongly_connected_components(graph)
        if (edges := graph.subgraph(files).edges(data="item"))
    ]


def main() -> int:
    crate_directories = [Path(argument) for argument in sys.argv[1:]]
    root_files = [crate / "src" / name for crate in crate_directories for name in ("lib.rs", "main.rs")]
    cycles = [cycle for file in root_files if file.exists() for cycle in find_cycles(file)]
    for cycle in cycles:
        print(f"import cycle:\n{cycle}", file=sys.stderr)
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())
