"""Installs a wheel's binaries, with an LLVM and MLIR of their own. CMake runs this script.

The shared libLLVM and libMLIR hold every back end, and need libxml2, ICU and libiconv. So the wheel
gets one library in their place, linked from the static archives, with only what the binaries
reach. That library and its symbols have private names. A private soname or symbol version alone
would not do, since the loader binds a symbol to the first library in the process that defines it.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

PREFIX = "qtensor_"
LLVM = "libqtensor_llvm.so"
ZSTD = "libqtensor_zstd.so"
# How the namespaces of LLVM's projects are spelled in a mangled name.
_UPSTREAM = re.compile("4llvm|4mlir|3lld")
# Weak references that nothing here defines, but another copy might: the initializers of
# thread-local variables, and Zstandard's hooks.
_HOOK = re.compile(f"_ZTHN({_UPSTREAM.pattern})|ZSTD_trace_")
# What manylinux promises of a system, and what the wheel or PyTorch brings.
_AVAILABLE = re.compile(
    r"ld-linux|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so|lib(qtensor_|torch|c10)"
)


def _run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


class Bundler:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options = options
        self._scratch = scratch

    def _symbols(self, kind: str, files: Iterable[Path]) -> dict[str, str]:
        """Returns the version of each dynamic symbol that is "defined" or "undefined"."""
        lines = [
            line.partition(" ")[0].partition("@")
            for file in files
            for line in _run(self._options.nm, "-DP", f"--{kind}-only", file).splitlines()
        ]
        return {name: version.lstrip("@") for name, _, version in lines}

    def _write(self, name: str, lines: Iterable[str]) -> Path:
        (self._scratch / name).write_text("".join(f"{line}\n" for line in lines))
        return self._scratch / name

    def _copy(self, source: Path, folder: str, name: str | None = None) -> Path:
        copy: Path = self._options.package / folder / (name or source.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        _run(self._options.strip, "--strip-unneeded", source, "-o", copy)
        return copy

    def _unused_back_ends(self, roots: list[str]) -> list[str]:
        """Returns the functions that register a back end for which qtensor generates no code.

        lld calls them all, for link-time optimization, which qtensor does not use.
        """
        symbols = _run(self._options.nm, "--undefined-only", self._options.codegen)
        used = tuple(re.findall(r"(LLVMInitialize\w+)TargetInfo", symbols))
        initializers = [name for name in roots if name.startswith("LLVMInitialize")]
        return [name for name in initializers if not name.startswith(used)]

    def _link_llvm(self, binaries: list[Path]) -> Path:
        options = self._options
        upstream = self._symbols("defined", options.upstream)
        needed = self._symbols("undefined", binaries)
        # A template that both LLVM and libstdc++ instantiate may have the latter's version.
        roots = [name for name in upstream if needed.get(name) in ("", upstream[name])]
        # Inline variables must stay one object for the library and its users.
        shared = upstream.keys() & self._symbols("defined", binaries).keys()
        exports = sorted({*roots, *filter(_UPSTREAM.search, shared)})
        (version,) = {upstream[name] for name in roots} - {""}
        script = [f"{version} {{ global:", *(f"{name};" for name in exports), "local: *; };"]

        skipped = (f'extern "C" void {name}() {{}}' for name in self._unused_back_ends(roots))
        folder = options.upstream[0].parent
        archives = sorted([*folder.glob("libLLVM*.a"), *folder.glob("libMLIR*.a")])
        flags = [
            f"--version-script={self._write('exports', script)}",
            f"--soname={LLVM}",
            "--undefined-version",
            "--no-undefined",
            "--as-needed",
            "--gc-sections",
            "--strip-all",
            "-Bsymbolic-functions",
        ]
        library: Path = options.package / "lib" / LLVM
        _run(
            options.compiler,
            "-shared",
            "-fPIC",
            "-fuse-ld=lld",
            *(f"-Wl,{flag}" for flag in flags),
            self._write("roots.ld", ["EXTERN(", *roots, ")"]),
            self._write("skipped.cpp", skipped),
            options.compatibility,
            *archives,
            options.zstd,
            options.zlib,
            "-o",
            library,
        )
        return library

    def _patch(self, binary: Path, search_path: str, names: Path) -> None:
        def patchelf(*arguments: str | Path) -> str:
            return _run("patchelf", *arguments, binary)

        # Only LLVM's symbols have a version, which the loader looks for in the library's successor.
        successors = {"libLLVM.so": LLVM, "libzstd.so": ZSTD, "libMLIR.so": LLVM}
        changes: list[str] = []
        for needed in patchelf("--print-needed").split():
            if successor := successors.get(needed.rstrip(".0123456789")):
                changes += ["--replace-needed", needed, successor]
            elif not _AVAILABLE.match(needed):
                raise SystemExit(f"{binary.name} needs {needed}, which the wheel does not carry")
        patchelf("--rename-dynamic-symbols", names)
        patchelf(*changes, "--set-rpath", search_path)

    def install(self) -> None:
        options = self._options
        modules = [self._copy(module, ".") for module in options.modules]
        tools = [self._copy(tool, "bin") for tool in options.tools]
        runtime = self._copy(options.runtime, "lib")
        zstd = self._copy(options.zstd, "lib", ZSTD)
        _run("patchelf", "--set-soname", ZSTD, zstd)
        llvm = self._link_llvm(modules + tools)

        private = set(self._symbols("defined", [llvm, zstd]))
        private |= set(filter(_UPSTREAM.search, self._symbols("defined", modules + tools)))
        private |= set(filter(_HOOK.match, self._symbols("undefined", [llvm, zstd, *modules])))
        names = self._write("names", (f"{name} {PREFIX}{name}" for name in sorted(private)))
        for library in (runtime, zstd, llvm):
            self._patch(library, "$ORIGIN", names)
        for module in modules:
            self._patch(module, "$ORIGIN/lib:$ORIGIN/../torch/lib", names)
        # Conda's LibTorch finds its own libraries only from the environment's `lib`.
        for tool in tools:
            self._patch(tool, "$ORIGIN/../lib:$ORIGIN/../../../..:$ORIGIN/../../torch/lib", names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    programs = ("compiler", "nm", "strip")
    for name in ("package", *programs, "runtime", "codegen", "compatibility", "zlib", "zstd"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ("modules", "tools", "upstream"):
        parser.add_argument(f"--{name}", type=Path, required=True, nargs="+")
    options = parser.parse_args()
    if not shutil.which("patchelf"):
        parser.error("a wheel needs patchelf, which is not on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        Bundler(options, Path(scratch)).install()


if __name__ == "__main__":
    main()
