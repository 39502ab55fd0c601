"""Packs a finished build as the two wheels."""

import base64
import csv
import email
import email.policy
import hashlib
import io
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from email.message import Message
from pathlib import Path
from typing import NamedTuple

from utils import pypi

from . import notices

ROOT = Path(__file__).resolve().parents[2]
PLATFORM = "manylinux_2_34_x86_64"
_UNAUDITED_TAG = "cp312-abi3-linux_x86_64"
_RUNTIME_SOURCES = ROOT / "python" / "runtime"
_RUNTIME_BINARIES = ("_runtime.abi3.so", "qt-run", "libqtensor_runtime.so")

# The contents of files, by their paths in a wheel.
Files = dict[str, bytes]


class Wheels(NamedTuple):
    full: Path
    runtime: Path


def _is_binary(contents: bytes) -> bool:
    return contents.startswith(b"\x7fELF")


def _read_package(build: Path, scratch: Path) -> Files:
    install = ["cmake", "--install", str(build), "--component=Wheel"]
    subprocess.run([*install, "--prefix", scratch], check=True, stdout=subprocess.DEVNULL)
    files = {}
    for package in (ROOT / "python" / "qtensor", scratch / "qtensor"):
        for path in sorted(package.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[str(path.relative_to(package))] = path.read_bytes()
    return files


def _read_metadata(scratch: Path) -> tuple[Message, bytes]:
    """Returns the metadata and the entry points that the backend makes of pyproject.toml."""
    hook = (
        "import sys, scikit_build_core.build as b; b.prepare_metadata_for_build_wheel(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", hook, scratch], cwd=ROOT, check=True)
    (folder,) = scratch.glob("*.dist-info")
    policy = email.policy.default.clone(utf8=True, max_line_length=0)
    metadata = email.message_from_bytes((folder / "METADATA").read_bytes(), policy=policy)
    return metadata, (folder / "entry_points.txt").read_bytes()


def _runtime_metadata(full: Message) -> Message:
    metadata = Message(full.policy)
    for name in ("Metadata-Version", "Version", "Requires-Python", "Description-Content-Type"):
        metadata[name] = full[name]
    metadata["Name"] = f"{full['Name']}-runtime"
    metadata["Summary"] = "Runs the models that qtensor has compiled, with NumPy alone"
    for requirement in full.get_all("Requires-Dist", []):
        if "extra ==" not in requirement:
            metadata["Requires-Dist"] = requirement
    metadata.set_payload((_RUNTIME_SOURCES / "README.md").read_text())
    return metadata


def _runtime_files(package: Files) -> Files:
    files = {
        f"_qtensor_runtime/{name}": contents
        for name, contents in package.items()
        if not _is_binary(contents) or Path(name).name in _RUNTIME_BINARIES
    }
    files["_qtensor_runtime/_compiler.py"] = (_RUNTIME_SOURCES / "_compiler.py").read_bytes()
    return files | {"qtensor.py": (_RUNTIME_SOURCES / "qtensor.py").read_bytes()}


def _record(files: Files, name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text)
    for path, contents in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
        rows.writerow([path, f"sha256={digest.decode()}", len(contents)])
    rows.writerow([name, "", ""])
    return text.getvalue().encode()


def _write(
    folder: Path,
    files: Files,
    metadata: Message,
    entry_points: bytes,
    licences: Mapping[str, bytes],
) -> Path:
    """Writes an uncompressed wheel, whose tag promises nothing yet."""
    metadata.replace_header("Metadata-Version", "2.4")
    for name in licences:
        metadata["License-File"] = name
    wheel = (
        f"Wheel-Version: 1.0\nGenerator: qtensor\nRoot-Is-Purelib: false\nTag: {_UNAUDITED_TAG}\n"
    )
    info = {f"licenses/{name}": text for name, text in licences.items()} | {
        "METADATA": metadata.as_bytes(),
        "WHEEL": wheel.encode(),
        "entry_points.txt": entry_points,
    }
    stem = f"{metadata['Name'].replace('-', '_')}-{metadata['Version']}"
    files = files | {f"{stem}.dist-info/{name}": contents for name, contents in info.items()}
    record = f"{stem}.dist-info/RECORD"
    path = folder / f"{stem}-{_UNAUDITED_TAG}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in (files | {record: _record(files, record)}).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if _is_binary(contents) else 0o100644) << 16
            archive.writestr(member, contents)
    return path


def _audit(wheel: Path, folder: Path, compression: int) -> Path:
    """Has auditwheel check the binaries against the platform's policy, and tag the wheel."""
    command = [sys.executable, pypi.__file__, str(pypi.AUDITWHEEL), sys.executable, "-m"]
    command += ["auditwheel", "repair", str(wheel), f"--wheel-dir={folder}", f"-z{compression}"]
    # These come with PyTorch.
    command += [f"--plat={PLATFORM}", "--only-plat", "--exclude=libtorch*", "--exclude=libc10.so"]
    audit = subprocess.run(command, capture_output=True, text=True, check=False)
    if audit.returncode:
        raise SystemExit(f"auditwheel refuses {wheel.name}:\n{audit.stderr}")
    return folder / wheel.name.replace("linux_x86_64", PLATFORM)


def pack(build: Path, folder: Path, compression: int = 6) -> Wheels:
    """Leaves the full wheel in `folder`, and the runtime's in a subfolder."""
    prefix = Path(sys.prefix)
    runtime_notices = notices.collect(notices.RUNTIME, prefix)
    full_notices = notices.collect(notices.RUNTIME + notices.COMPILER, prefix)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        package = _read_package(build, scratch)
        metadata, entry_points = _read_metadata(scratch)
        runtime = _write(
            scratch,
            _runtime_files(package),
            _runtime_metadata(metadata),
            b"[console_scripts]\nqt-run = qtensor._tools:main\n",
            runtime_notices,
        )
        files = {f"qtensor/{name}": contents for name, contents in package.items()}
        full = _write(scratch, files, metadata, entry_points, full_notices)
        return Wheels(
            _audit(full, folder, compression), _audit(runtime, folder / "runtime", compression)
        )
