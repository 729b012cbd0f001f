#!/usr/bin/env python3
"""Check the structure of the product's source. Run it from the top of the tree.

It fails on a link cycle of more than two files, an include against the order of the layers, an
include of a private header of breakpoints/, and a register name or decoder call outside arch/.
"""
import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LARGEST_CYCLE = 2
PUBLIC_HEADERS = {"breakpoints": Path("breakpoints/probes.h")}

LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
COMMENT_OR_LITERAL = re.compile(rf"(/\*.*?\*/|//[^\n]*)|{LITERAL}", re.S)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.+?)[">]', re.M)
ASSEMBLY_OR_LITERAL = re.compile(
    rf"(\b(?:asm|__asm|__asm__)\b[\w\s]*\((?:{LITERAL}|[^;\"'])*)|{LITERAL}", re.S)
REGISTER = (r"[re](?:[abcd]x|[sd]i|[sbi]p|flags)|r(?:[89]|1[0-5])|[xyz]mm\d+|[fg]s_base|debugreg"
            r"|x29|x30|tpidr")
# A register counts as a whole identifier, or as a part between underscores, as in DWARF_RBX.
PROCESSOR_NAME = re.compile(
    rf"\b(?:\w*_)?(?:{REGISTER}|UNW_X86|UNW_AARCH64)(?:_\w*)?\b|\b(?:Zydis|Zyan)\w*", re.I)
REGISTER_OPERAND = re.compile(r'%(?:[fg]s|[abcd][lhx]|r\d+[dwb])\b|"[=+&]*[abcdSD]"')


def blank(text: str) -> str:
    """Keep only the line breaks, so that line numbers stay right."""
    return " " + "\n" * text.count("\n")


def place(source: Path, match: re.Match[str]) -> str:
    line = match.string.count("\n", 0, match.start()) + 1
    return f"{source}:{line}"


def include_faults(source: Path, code: str, layers: list[str]) -> Iterator[str]:
    own = source.parts[0]
    for match in INCLUDE.finditer(code):
        choices = (Path(os.path.normpath(folder / match[1])) for folder in (source.parent, Path()))
        header = next((choice for choice in choices if choice.is_file()), None)
        if not header or (layer := header.parts[0]) == own:
            continue
        start = f"{place(source, match)}: includes {header}"
        if layer not in layers[:layers.index(own)]:
            yield (f"{start}, but {layer}/ is not before {own}/ in the Makefile's LAYERS; "
                   f"move what both need to a lower layer, or pass it in")
        elif header != PUBLIC_HEADERS.get(layer, header):
            yield f"{start}, which is private to {layer}/; go through {PUBLIC_HEADERS[layer]}"


def register_faults(source: Path, code: str) -> Iterator[str]:
    if source.parts[0] == "arch":
        return
    code = ASSEMBLY_OR_LITERAL.sub(lambda match: match[1] or blank(match[0]), code)
    for pattern in PROCESSOR_NAME, REGISTER_OPERAND:
        for match in pattern.finditer(code):
            # Once other literals are gone, only assembly has quotes.
            if pattern is PROCESSOR_NAME or '"' in code[match.start():].partition("\n")[0]:
                yield (f"{place(source, match)}: {match[0]} belongs to one processor; "
                       f"move this code to arch/, and call it through a header there")


def source_faults(layers: list[str]) -> Iterator[str]:
    for source in sorted(path for layer in layers for path in Path(layer).rglob("*.[ch]")):
        code = COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]) if match[1] else match[0],
                                      source.read_text())
        yield from include_faults(source, code, layers)
        yield from register_faults(source, code)


def symbols(path: Path, which: str) -> list[str]:
    listing = subprocess.check_output(["nm", "--portability", "--extern-only", which, path],
                                      text=True)
    return [line.split()[0] for line in listing.splitlines()]


def reachable(start: Path, uses: dict[Path, dict[Path, str]]) -> set[Path]:
    found, pending = {start}, [start]
    while pending:
        new = uses[pending.pop()].keys() - found
        found |= new
        pending += new
    return found


def cycle_faults(build: Path, sources: list[Path]) -> Iterator[str]:
    objects = {source: build / source.with_suffix(".o") for source in sources}
    homes = {name: source for source in sources
             for name in symbols(objects[source], "--defined-only")}
    uses = {source: {homes[name]: name for name in symbols(objects[source], "--undefined-only")
                     if name in homes} for source in sources}
    reach = {source: reachable(source, uses) for source in sources}
    cycles = {tuple(sorted(other for other in reach[source] if source in reach[other]))
              for source in sources}
    for cycle in sorted(cycle for cycle in cycles if len(cycle) > LARGEST_CYCLE):
        yield (f"link cycle of {len(cycle)} files; move what they share to a file that uses none "
               f"of them, or pass a callback:") + "".join(
            f"\n  {user} uses " + ", ".join(f"{home} ({name})" for home, name in uses[user].items()
                                            if home in cycle) for user in cycle)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=str.split, required=True, help="folders, lowest first")
    parser.add_argument("--build", type=Path, required=True, help="the folder of the objects")
    parser.add_argument("sources", type=Path, nargs="*", help="the C files that are linked")
    arguments = parser.parse_args()
    faults = [*source_faults(arguments.layers), *cycle_faults(arguments.build, arguments.sources)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
