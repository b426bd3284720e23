"""usage: abi.py RELEASED TODAY RELEASED_H

Fails unless programs built against the installation in RELEASED can run on
the one in TODAY. Each has include/ and lib/, and libraries with debug
information. RELEASED_H is the header that says what a struct_size of 0 means.

Functions, enumerators and types may be added. A struct that starts with
struct_size may gain fields beyond its released size. Nothing else may change.

abidiff does the comparing. Its own rule for appended fields would also excuse
other changes to the same struct, and fields in the tail padding, where an old
program leaves junk. So the fields that are allowed are taken out of today's
description first, and abidiff is given no rule at all.
"""
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, tostring

BITS_PER_BYTE = 8


class Incompatible(Exception):
    pass


def run(*command: object, text: str = "") -> str:
    done = subprocess.run([str(word) for word in command], input=text,
                          capture_output=True, text=True)
    if done.returncode:
        raise Incompatible(done.stdout + done.stderr)
    return done.stdout


def compile_with_headers(prefix: Path, code: str, *options: object) -> None:
    include = prefix / "include"
    lines = [f'#include "{path}"\n' for path in sorted(include.rglob("*.h"))]
    run(os.environ.get("MPICC", "mpicc"), f"-I{include}", "-w", "-xc",
        "/dev/stdin", *options, text="".join(lines) + code)


def describe(library: Path, prefix: Path, *options: str) -> Element:
    """What abidw finds in a library, less what is behind opaque pointers."""
    if not library.exists():
        raise Incompatible(f"{library} is missing.")
    abi = fromstring(run("abidw", "--headers-dir", prefix / "include",
                         "--drop-private-types", *options, library))
    if abi.find("abi-instr") is None:
        raise Incompatible(f"{library} has no debug information.")
    return abi


def describe_headers(prefix: Path, code: str, folder: Path,
                     *options: str) -> Element:
    library = folder / "headers.so"
    compile_with_headers(prefix, code, "-shared", "-fPIC", "-g", "-o", library,
                         "-fno-eliminate-unused-debug-types")
    return describe(library, prefix, *options)


def public(abi: Element, tag: str) -> list[tuple[str, Element]]:
    named = [(node.get("name", ""), node) for node in abi.iter(tag)]
    return [(name, node) for name, node in named
            if name.lower().startswith("kedge_")]


def field_name(field: Element) -> str:
    return field[0].get("name", "")


def growable_structs(abi: Element) -> list[tuple[str, Element]]:
    return [(name, struct) for name, struct in public(abi, "class-decl")
            if len(struct) and field_name(struct[0]) == "struct_size"]


def size_in_bits(struct: Element) -> int:
    return int(struct.attrib["size-in-bits"])


def remove_appended_fields(today: Element, released: Element) -> None:
    released_structs = dict(growable_structs(released))
    for name, struct in growable_structs(today):
        if name not in released_structs:
            continue
        size = size_in_bits(released_structs[name])
        known = {field_name(field) for field in released_structs[name]}
        for field in struct.findall("data-member"):
            if field_name(field) in known:
                continue
            offset = int(field.attrib["layout-offset-in-bits"])
            if offset < size:
                raise Incompatible(
                    f"The new field {name}.{field_name(field)} is at byte "
                    f"{offset // BITS_PER_BYTE}, within the released "
                    f"{size // BITS_PER_BYTE} bytes, where an old program may "
                    "leave junk even in the padding. Put it beyond them.")
            struct.remove(field)
        struct.set("size-in-bits", str(min(size, size_in_bits(struct))))


def compare(released: Element, today: Element, folder: Path) -> None:
    remove_appended_fields(today, released)
    paths = folder / "released.xml", folder / "today.xml"
    for path, abi in zip(paths, (released, today)):
        path.write_bytes(tostring(abi))
    run("abidiff", "--no-added-syms", "--no-default-suppression", *paths)


def check_constants(headers: Element, today: Path, released_h: Path) -> None:
    """Checks the enumerators, some of which have no type for abidiff to
    follow, and the sizes that a struct_size of 0 stands for."""
    facts = [f"{name} == {node.attrib['value']}"
             for name, node in public(headers, "enumerator")]
    facts += [f"RELEASED_SIZE({name}) == {size_in_bits(node) // BITS_PER_BYTE}"
              for name, node in growable_structs(headers)]
    lines = [f'_Static_assert({fact}, "in the release, {fact}");\n'
             for fact in facts]
    code = f'#include "{released_h}"\n' + "".join(lines)
    compile_with_headers(today, code, "-fsyntax-only")


def check(released: Path, today: Path, released_h: Path, folder: Path) -> None:
    libraries = sorted(path.name for path in released.glob("lib/*.so"))
    if not libraries:
        raise Incompatible(f"There is no library in {released / 'lib'}.")
    for name in libraries:
        compare(describe(released / "lib" / name, released),
                describe(today / "lib" / name, today), folder)

    # No function names the types that macros build into a user's code, so a
    # library is made that exports a variable for each released type.
    headers = describe_headers(released, "int unused;", folder,
                               "--load-all-types")
    types = sorted(dict(public(headers, "typedef-decl")))
    variables = "".join(f"{name} *a_{name};\n" for name in types)
    compare(describe_headers(released, variables, folder),
            describe_headers(today, variables, folder), folder)
    check_constants(headers, today, released_h)
    print(f"As released: {', '.join(libraries)}, and {len(types)} types, of "
          f"which {len(growable_structs(headers))} may grow.")


def main() -> None:
    released, today, released_h = (Path(arg).resolve() for arg in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        try:
            check(released, today, released_h, Path(folder))
        except Incompatible as problem:
            sys.exit(f"The ABI check failed:\n{problem}")


if __name__ == "__main__":
    main()
