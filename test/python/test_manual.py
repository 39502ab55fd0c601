"""The manual's examples run, its generated pages are current, and what it points to exists."""

import itertools
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from bench.__main__ import BENCHMARKS
from qtensor.array import _registry
from support import backends, cuda, gpu_arrays
from support.running import run_tool, trace
from utils import reference

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "bench" / "README.md", *MANUAL]

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These build the project, time it or test it, or need what that leaves, or take whole models.
LONG_COMMAND = re.compile(r"\./dev (?!run (cmake|qt-|mlir-))|qt-quantize ")

# An example that starts with this comment is a file for the commands after it.
FILE_NAME = re.compile(r"// (\w+\.mlir)\n")
EXPECTED_ERROR = re.compile(r"// error: (.*)")
TENSOR_TYPE = re.compile(r"(?:!qtensor\.)?tensor<(?:[^<>]|<[^<>]*>)*>")

FIXTURES = {
    "deploying.md": "software_gpu",
    "tensors.md": "array_libraries",
    "transformers.md": "narrow_decoders",
}

C_PROGRAM = """
#include <qtensor-c/Runtime.h>
#include <stdio.h>
#include <stdlib.h>

float pixels[3 * 224 * 224], scores[10];
void *device_pixels, *device_scores, *stream;

int main(void) {{
{first}
  qt_device_allocate(model, sizeof(pixels), &device_pixels);
  qt_device_allocate(model, sizeof(scores), &device_scores);
{rest}
  puts("done");
}}
"""


class Encoder(nn.Module):
    """Is called like one of transformers', and compiles far sooner."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(128, 8)

    def forward(self, input_ids, attention_mask):
        hidden = self.embedding(input_ids) * attention_mask[..., None]
        return qt.ModelOutput({"last_hidden_state": hidden})


def tokenize(sentences, **options):
    ids = torch.tensor([list(sentence.encode()) for sentence in sentences])
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@pytest.fixture
def given(tmp_path, monkeypatch):
    """The names and the files that getting-started.md says later examples take for granted."""
    monkeypatch.chdir(tmp_path)
    layers = (nn.Conv2d(3, 4, 4, 16), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 10))
    model, x = nn.Sequential(*layers).eval(), torch.randn(1, 3, 224, 224)
    trace(model, x).save("model.pt")
    qt.compile("model.pt", (x,)).save("model.qtm")
    np.save("x.npy", x)
    Path("examples").symlink_to(ROOT / "examples")
    Path("build").mkdir()
    Path("build/cmake_install.cmake").symlink_to(ROOT / "build" / "cmake_install.cmake")
    sentences = ["Some text", "More text"]
    ids, mask = tokenize(sentences).values()
    text = {"encoder": Encoder().eval(), "tokenizer": tokenize, "sentences": sentences}
    return {
        "qt": qt,
        "torch": torch,
        "model": model,
        "x": x,
        "batches": [x],
        "ids": ids,
        "mask": mask,
        **text,
    }


@pytest.fixture
def software_gpu(monkeypatch):
    cuda.load_software_gpu()
    gpu_arrays.install(monkeypatch)
    monkeypatch.setattr(torch.Tensor, "cuda", gpu_arrays.to_gpu)
    monkeypatch.setattr(torch.cuda, "device", gpu_arrays.on_device)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda.software_gpu_folder()))


@pytest.fixture
def array_libraries(monkeypatch):
    """The example registers the backend that the conformance suite has registered too."""
    built_in = {name: _registry._entries[name] for name in qt.array.TensorBackend}
    monkeypatch.setattr(_registry, "_entries", built_in)
    with backends.on_path():
        yield


@pytest.fixture
def narrow_decoders(monkeypatch):
    """A pretrained decoder would take a minute to compile."""
    import transformers

    def make(name):
        sizes = {"num_hidden_layers": 1, "hidden_size": 36, "intermediate_size": 32}
        config = transformers.AutoConfig.from_pretrained(name, **sizes)
        return transformers.AutoModelForCausalLM.from_config(config)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", make)


def run_shell(code):
    """Returns what the commands print."""
    if LONG_COMMAND.search(code):
        return ""
    # The tests are under `./dev run` already.
    done = run_tool("bash", "-euo", "pipefail", "-c", code.replace("./dev run ", ""))
    return done.stderr + done.stdout


def check_output(excerpt, output):
    """Its lines, and their parts between `...`, must come in that order, however spaced."""
    rest = " ".join(output.split())
    for part in filter(str.strip, excerpt.replace("...", "\n").splitlines()):
        _, found, rest = rest.partition(" ".join(part.split()))
        assert found, f"{part!r} is missing from:\n{output}"


def run_c(first, *rest):
    """Only the first block runs on the CPU."""
    Path("main.c").write_text(C_PROGRAM.format(first=first, rest="".join(rest)))
    library = ROOT / "build" / "lib" / "libqtensor_runtime.so"
    run_tool("clang", f"-I{ROOT}/include", "main.c", library, f"-Wl,-rpath,{library.parent}")
    run_tool(
        "qt-compile", "model.pt", "--input=1x3x224x224xf32", "--target=cuda", "-o", "model.qtm"
    )
    assert subprocess.check_output("./a.out", text=True).endswith("done\n")


def complete_mlir(code):
    """Makes a module of some types, some attributes, or some ops whose inputs are not defined."""
    if "func.func" in code:
        return code
    entries = re.split(r"\n(?=\S)", re.sub("//.*", "", code).strip())
    if code.startswith(("!", "#")):
        return f"module attributes {{manual.entries = [{', '.join(entries)}]}} {{}}"
    results, types = re.findall(r"(%\w+) =", code), {}
    for entry in entries:
        operands = re.findall(r"%\w+\b(?! =)", entry)
        # In `: T` and `: A -> B`, the first type is that of every operand.
        listed = TENSOR_TYPE.findall(re.split(r"\s->\s", entry)[0])
        types |= zip(operands, itertools.cycle(listed), strict=False)
    # A dynamic size must be that of an argument.
    for index, size in enumerate(re.findall(r"\?\w+\(\d+\)", code)):
        types[f"%size{index}"] = f"!qtensor.tensor<[{size}], f32>"
    arguments = ", ".join(f"{name}: {type}" for name, type in types.items() if name not in results)
    return f"func.func @example({arguments}) {{\n{code}return\n}}"


def check_mlir(code):
    name = match[1] if (match := FILE_NAME.match(code)) else "example.mlir"
    Path(name).write_text(complete_mlir(code))
    checks = ("infer-names", "resolve-dims", "propagate-eps", "check-eps")
    command = ["qt-opt", name, *(f"--qtensor-{check}" for check in checks)]
    if expected := EXPECTED_ERROR.search(code):
        command[-1] += "=strict"
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 1
        assert f"error: {expected[1]}" in done.stderr
    else:
        run_tool(*command)


def has_examples(page):
    return any(not LONG_COMMAND.search(code) for _, code in BLOCK.findall(page.read_text()))


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, given, request):
    """A page's Python blocks share their variables, and its C blocks make one function.

    A text block is an excerpt of what the last shell block has printed.
    """
    text, names, c_blocks, output = page.read_text(), given, [], ""
    if page.name in FIXTURES:
        request.getfixturevalue(FIXTURES[page.name])
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            line = text.count("\n", 0, block.start(2))
            script = Path(f"{page.name}.{line}.py").resolve()
            script.write_text("\n" * line + code)
            names = runpy.run_path(str(script), names, "__main__")
        elif language == "c":
            c_blocks.append(code)
        elif language == "sh":
            output = run_shell(code)
        elif language == "text":
            check_output(code, output)
        else:
            assert language == "mlir"
            check_mlir(code)
    if page.name == "firmware.md":
        Path("main.c").write_text("".join(c_blocks))
        run_tool("clang", "-Wall", "-Werror", "-Ifirmware", "-c", "main.c")
    elif c_blocks:
        run_c(*c_blocks)


def test_generated_pages_are_current():
    for path, text in reference.make_pages().items():
        assert path.read_text() == text, "run ./dev reference"


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_paths_and_commands_exist(page):
    text = page.read_text()
    prose = re.sub("`[^`]*`", "", BLOCK.sub("", text))
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or find_anchors(target).count(anchor) == 1, f"{file}#{anchor}"
    for path in re.findall(r"`((?:lib|include|python|test|tools|examples|cmake)/[\w./-]+)`", text):
        assert (ROOT / path).exists()
    usage = run_tool(ROOT / "dev", "--help").stdout
    for command in re.findall(r"\./dev (\w+)", text):
        assert re.search(rf"^  {command}\b", usage, re.MULTILINE), command
    assert set(re.findall(r"\./dev bench (\w[a-z]+)", text)) <= BENCHMARKS.keys()


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert sorted(re.findall(r"\(docs/(.*?)\)", contents)) == [page.name for page in MANUAL]


def test_bench_runs_a_benchmark_by_name():
    def run(*arguments):
        command = [sys.executable, "-m", "bench", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    assert run("gpu", "--help").stdout.startswith("usage: ./dev bench gpu")
    unknown = run("nothing")
    assert unknown.returncode == 1
    assert "no benchmark named 'nothing'" in unknown.stderr
    for name in BENCHMARKS.keys() - {"gpu"}:
        assert any(ROOT.glob(f"bench/{name}.py")) or any(ROOT.glob(f"bench/{name}/__main__.py"))
