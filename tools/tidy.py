"""Runs clang-tidy for tools/lint, from the root, skipping what has passed with the same content."""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FLAGS = [
    # With assertions on, the analyzer knows what the code takes for granted.
    "-UNDEBUG",
    # Most of a unit is the bodies of library templates that it never uses.
    "-fdelayed-template-parsing",
    "-Wno-delayed-template-parsing-in-cxx20",
]
COMMAND = ["clang-tidy-22", "--quiet", *(f"--extra-arg={flag}" for flag in FLAGS)]
CACHE = Path.home() / ".cache/outrider/clang-tidy"
INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)
SETTINGS = (".clang-tidy", "compile_flags.txt")


@functools.cache
def direct_includes(source: Path) -> list[Path]:
    names = map(os.fsdecode, INCLUDE.findall(source.read_bytes()))
    folders = (source.parent, Path(), Path("bazel-bin"))
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


@functools.cache
def sources_of(unit: Path) -> set[Path]:
    """The translation unit and the files of ours that it reads."""
    found, pending = {unit}, [unit]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    return found


def units_for(files: list[Path], built: list[Path]) -> list[Path]:
    """Units that between them read all of `files`. One that Bazel does not build is its own."""
    units: list[Path] = []
    covered: set[Path] = set()
    for file in sorted(files, key=lambda file: file.suffix == ".h"):
        if file not in covered:
            readers = [unit for unit in built if file in sources_of(unit)]
            units.append(min(readers, key=lambda unit: len(sources_of(unit)), default=file))
            covered |= sources_of(units[-1])
    # The longest first, so that the cores finish together.
    return sorted(units, key=lambda unit: -len(sources_of(unit)))


def settings_of(unit: Path) -> list[Path]:
    """Nearest first. A unified source has those of the folder that it was made from."""
    place = Path(*unit.parts[3:]) if unit.parts[0] == "bazel-out" else unit
    files = (folder / name for name in SETTINGS for folder in place.parents)
    return list(filter(Path.is_file, files))


def fingerprint(unit: Path, context: object) -> str:
    """Holds no absolute path of the checkout, so that a fresh clone finds its results."""
    digest = hashlib.sha256(repr(context).encode())
    for path in sorted(sources_of(unit).union(settings_of(unit))):
        digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def check(unit: Path, stamp: Path) -> bool:
    command = [*COMMAND, f"--config-file={settings_of(unit)[0]}", str(unit)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode == 0:
        stamp.touch()
    else:
        sys.stdout.buffer.write(result.stdout)
        sys.stdout.buffer.flush()
    return result.returncode == 0


def main() -> int:
    database = json.loads(Path("compile_commands.json").read_bytes())
    arguments = {Path(entry["file"]): entry["arguments"] for entry in database}
    built = sorted(arguments)
    units = units_for(list(map(Path, sys.argv[1:])), built)
    version = subprocess.run([COMMAND[0], "--version"], capture_output=True, check=True).stdout
    stamps = {u: CACHE / fingerprint(u, (version, COMMAND, arguments.get(u))) for u in units}
    stale = {unit: stamp for unit, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: {len(stale)} of {len(stamps)} translation units to check", flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, stale.keys(), stale.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
