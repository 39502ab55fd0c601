"""The on-disk cache of compiled models."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor import _source
from qtensor._cache import Cache, Entry
from support.running import run_tool

X = torch.linspace(-2, 2, 16).reshape(2, 8)


def quantize(x, step):
    return torch.fake_quantize_per_tensor_affine(x, step, 0, -128, 127)


class Layer(nn.Linear):
    def __init__(self):
        super().__init__(8, 8, bias=False)

    def forward(self, x):
        return F.linear(quantize(x, 2**-4), quantize(self.weight, 2**-8))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The default cache, turned on and moved."""
    for name in ("QTENSOR_NO_CACHE", "QTENSOR_CACHE_DIR", "QTENSOR_CACHE_MB"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "qtensor"


@pytest.fixture
def compiles(folder, monkeypatch):
    """Returns whether a call of `qt.compile` has had to run the compiler, and checks its result."""
    runs, parse = [], _source.Source.parsed
    monkeypatch.setattr(_source.Source, "parsed", lambda self: runs.append(self) or parse(self))

    def call(model, x=X, **options):
        runs.clear()
        assert torch.equal(qt.compile(model, (x,), **options)(x), model(x))
        return bool(runs)

    return call


def key(number):
    return f"{number:064x}"


def test_a_hit_gives_the_same_model_report_ir_and_warnings(folder, tmp_path):
    layer, seen = Layer(), []

    def model(x):
        return layer(x) + quantize(x, 0.3)

    layer.requires_grad_(False)
    for name in ("cold", "cached"):
        with pytest.warns(qt.CompileWarning, match="eps is lost") as caught:
            fast = qt.compile(model, (X,))
        fast.save(tmp_path / name)
        messages = [(str(own.message), own.filename) for own in caught]
        (entry,) = folder.iterdir()
        saved = (tmp_path / name).read_bytes()
        seen.append((saved, fast.report(), fast.mlir("integer"), messages, entry.stat().st_ino))
    assert seen[0] == seen[1]
    assert folder.stat().st_mode & 0o077 == 0


def test_the_key(compiles, monkeypatch):
    model = Layer()
    assert compiles(model)
    assert not compiles(model)
    assert not compiles(model, -X, threads=1)

    model.weight.data[3, 5] += 2**-8
    assert compiles(model)
    assert compiles(model, X[:1])
    for options in ({"strict": True}, {"requantize": "integer"}, {"target": "cpu:generic"}):
        assert compiles(model, **options)
    monkeypatch.setattr(_source, "available_targets", lambda: ["another CPU"])
    assert compiles(model)
    monkeypatch.setattr(_source, "_BUILD", "another build")
    assert compiles(model)


def test_the_key_covers_llvm_and_mlir(monkeypatch, tmp_path):
    paths = _source._compiler.upstream_libraries()
    assert [os.path.basename(path)[:7] for path in paths] == [b"libLLVM", b"libMLIR"]
    library = tmp_path / "library"
    monkeypatch.setattr(_source._compiler, "upstream_libraries", lambda: [library])
    library.write_text("one release")
    before = _source._identify_build()
    library.write_text("the next release")
    assert _source._identify_build() != before


def test_folders_at_home(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert Cache.choose(True).folder == tmp_path / ".cache" / "qtensor"
    monkeypatch.setenv("QTENSOR_CACHE_DIR", "~/models")
    assert Cache.choose(True).folder == Cache.choose("~/models").folder == tmp_path / "models"


def test_the_key_covers_packed_weights(folder):
    results = []
    layer = torch.ao.nn.quantized.Linear(8, 8)
    model = nn.Sequential(torch.ao.nn.quantized.Quantize(0.1, 64, torch.quint8), layer)
    model.append(torch.ao.nn.quantized.DeQuantize())
    for factor in (1.0, 9.0):
        weight = torch.quantize_per_tensor(factor * torch.eye(8), 1.0, 0, torch.qint8)
        layer.set_weight_bias(weight, None)
        results.append(qt.compile(model, (X,))(X.abs()))
    assert not torch.equal(*results)


def test_another_process_finds_an_entry(folder, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(qt.compile(Layer(), (X,), target="reference").mlir("imported"))
    qt.compile(path)
    program = "import qtensor as qt, qtensor._source as s, sys; s.Source.parsed = None"
    run_tool(sys.executable, "-c", f"{program}; qt.compile(sys.argv[1])", path)


def test_moving_and_turning_off(compiles, folder, tmp_path, monkeypatch):
    model = Layer()
    assert compiles(model, cache=False)
    assert compiles(model, target="reference")
    monkeypatch.setenv("QTENSOR_NO_CACHE", "1")
    assert compiles(model)
    assert list(tmp_path.iterdir()) == []

    assert compiles(model, cache=tmp_path / "a" / "b")
    monkeypatch.setenv("QTENSOR_NO_CACHE", "0")
    monkeypatch.setenv("QTENSOR_CACHE_DIR", str(tmp_path / "a" / "b"))
    assert not compiles(model)
    assert not folder.exists()


def test_a_damaged_entry_is_replaced(compiles, folder):
    model = Layer()
    compiles(model)
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:33] + b"!" + whole[34:]):
        path.write_bytes(damaged)
        assert compiles(model)
        assert path.read_bytes() == whole


def test_a_folder_that_cannot_be_written_is_only_a_warning(compiles, folder):
    folder.write_text("a file")
    with pytest.warns(RuntimeWarning, match="not cached") as caught:
        assert compiles(Layer())
    assert caught[0].filename == __file__


def test_bad_settings(folder, monkeypatch):
    with pytest.raises(TypeError, match="cache must be True, False or a folder, but is None"):
        qt.compile(Layer(), (X,), cache=None)
    monkeypatch.setenv("QTENSOR_CACHE_MB", "2G")
    with pytest.raises(ValueError, match=r"QTENSOR_CACHE_MB must be a number .* '2G'"):
        qt.compile(Layer(), (X,))


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("QTENSOR_CACHE_MB", "0.0035")
    cache, entry = Cache.choose(True), Entry(bytes(1000), [])
    for number in range(3):
        cache.put(key(number), entry)
        os.utime(folder / f"{key(number)}.entry", (number + 1, number + 1))
    (folder / "notes.entry").write_bytes(bytes(5000))
    abandoned = folder / f"{key(9)}.{'0' * 32}.partial"
    abandoned.write_bytes(bytes(1000))
    os.utime(abandoned, (0, 0))

    assert cache.get(key(0)) == entry
    cache.put(key(3), entry)
    cache.put(key(4), Entry(bytes(4000), []))
    assert {path.stem for path in folder.iterdir()} == {key(0), key(2), key(3), "notes"}


@pytest.mark.filterwarnings("error")
def test_concurrent_readers_writers_and_trimmers(tmp_path):
    """The cache keeps nothing in memory, so threads race just as processes do."""
    cache = Cache(tmp_path, 350_000)

    def work(seed):
        hits = 0
        for number in torch.randint(5, (100,), generator=torch.Generator().manual_seed(seed)):
            entry = Entry(bytes([number]) * 100_000, [f"warning\n{number}"])
            if found := cache.get(key(number.item())):
                assert found == entry
                hits += 1
            cache.put(key(number.item()), entry)
        return hits

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) > 0
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert all(name.endswith(".entry") for name in sizes)
    assert 0 < sum(sizes.values()) <= cache.max_bytes
