"""`qt-quantize`: from a folder and a file to a saved model, and the files that it reads."""

import json
import re
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import qtensor as qt
from qtensor._command import main
from qtensor._command.images import find_images, read_image
from qtensor._command.texts import read_texts
from support.encoders import (
    PATCHES,
    TEXT,
    make_image_processor,
    make_images,
    make_model,
    make_texts,
    make_tokenizer,
)
from support.generators import make_decoder, relative_error
from support.running import run_tool

TEXTS = ["Crème brûlée, twice; or more", '"Hi," she said', "3.5"]
CSV = 'id,text\n1,"Crème brûlée, twice; or more"\n2,"""Hi,"" she said"\n3,3.5\n'
LINES = "\n".join(TEXTS)


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs it on a model that is saved with its processor. Returns what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qtensor._command.measuring._SECONDS", 0)
    (tmp_path / "texts.txt").write_text("\n".join([*make_texts(11), "w1 " * 99]))
    threads = torch.get_num_threads()

    def run(parts, *arguments, status=0):
        for part in parts:
            part.save_pretrained("float")
        capsys.readouterr()
        assert main(["./float", "-o", "out", "--threads=1", *arguments]) == status
        return capsys.readouterr()[status == 1]

    yield run
    torch.set_num_threads(threads)


def test_the_version_needs_no_pytorch():
    done = run_tool(sys.executable, "-X", "importtime", "-m", "qtensor", "--version")
    assert done.stdout == f"qt-quantize {qt.__version__}\n"
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


def test_texts_give_a_saved_model_a_comparison_and_a_timing(command, tmp_path):
    from transformers import AutoTokenizer

    model = make_model("BertForTokenClassification", num_labels=5, **TEXT)
    printed = command([model, make_tokenizer()], "texts.txt")
    assert "has 12 texts: 6 are used to calibrate, and 6 others to compare" in printed
    assert "The compiled model agrees with the model: logits has the same choice" in printed
    assert re.search(r"batch of 6 +[\d.]+ ms +[\d.]+ ms +[\d.]+x", printed)
    assert (tmp_path / "out/report.txt").read_text() == printed
    batch = AutoTokenizer.from_pretrained("out")("w3 w1 w4", return_tensors="pt")
    expected = model(**batch).logits.detach()
    assert relative_error(qt.transformers.load("out")(**batch).logits, expected) < 0.03
    assert "out is not empty" in command([], "texts.txt", status=1)


def test_a_model_that_differs_has_a_status_of_its_own(command):
    parts = make_model("BertModel", **TEXT), make_tokenizer()
    assert "DIFFERS" in command(parts, "texts.txt", "--weight-bits=2", status=3)


def test_a_sentence_transformer_stays_one(command):
    from sentence_transformers import SentenceTransformer

    for part in make_model("BertModel", **TEXT), make_tokenizer():
        part.save_pretrained("float")
    model = SentenceTransformer("./float")
    model.save_pretrained("float", create_model_card=False)
    assert "agrees with the model: embeddings" in command([], "texts.txt", "--max-length=20")
    actual, expected = (own.encode("w5 w6") for own in (qt.transformers.load("out"), model))
    assert relative_error(torch.tensor(actual), torch.tensor(expected)) < 0.03


def test_a_decoder_is_timed_as_it_generates(command):
    printed = command([make_decoder("llama"), make_tokenizer()], "texts.txt", "--max-length=8")
    assert "agrees with the model: logits" in printed and "4 new tokens after 4" in printed


def test_images_give_a_saved_model(command, tmp_path):
    for index, image in enumerate(make_images(8)):
        (folder := tmp_path / "photos" / f"class {index % 2}").mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{index}.JPG", "jpeg")
    (tmp_path / "photos/labels.csv").touch()
    parts = make_model("ViTForImageClassification", num_labels=4, **PATCHES), make_image_processor()
    assert "needs a folder of images, but the data is texts" in command(
        parts, "texts.txt", status=1
    )
    printed = command([], "photos", "--samples=3")
    assert "has 8 images: 3 are used to calibrate" in printed and "left out: 1 .csv" in printed
    assert "agrees with the model" in printed
    assert (tmp_path / "out/preprocessor_config.json").is_file()


def test_mistakes_are_named(command, tmp_path):
    (tmp_path / "one.txt").write_text("the same\nthe same\n")
    assert "there is no folder ./float" in command([], "texts.txt", status=1)
    assert "none.txt: No such file" in command([], "none.txt", status=1)
    assert "at least two texts" in command([], "one.txt", status=1)
    assert "has no config.json" in command([make_tokenizer()], "texts.txt", status=1)
    model = make_model("BertModel", **TEXT)
    assert "--class must name" in command([model], "texts.txt", "--class=Bert", status=1)
    for path in tmp_path.glob("float/tokenizer*"):
        path.unlink()
    assert "has no tokenizer" in command([], "texts.txt", status=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.txt", f"\n{LINES}\n \n{TEXTS[0]}\n", "utf-8"),
        ("a.txt", LINES.replace("\n", " \r\n"), "utf-8-sig"),
        ("a.txt", LINES.replace("\n", "\r"), "utf-16"),
        ("a.CSV", CSV.replace("\n", "\r\n"), "utf-8-sig"),
        ("a.csv", f"Reviews, by day\n\n{CSV},\n".replace("id,text", "Id, Text "), "utf-8"),
        (
            "a.csv",
            'sep=;\ntext;n\n"Crème brûlée, twice; or more";1,5\n"""Hi,"" she said"\n3.5',
            "utf-8",
        ),
        ("a.tsv", f"sentence\tlabel\n{LINES}".replace("\n3", "\t0\n3"), "utf-16"),
        ("a.jsonl", "\n\n".join(json.dumps({"text": x}) for x in [*TEXTS, None]), "utf-8-sig"),
        ("a.json", json.dumps(TEXTS, indent=2, ensure_ascii=False), "utf-16"),
    ],
)
def test_texts_are_read_as_they_are_saved(tmp_path, name, text, encoding):
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    assert read_texts(path, [], None) == [(own,) for own in TEXTS]


def test_options_name_the_columns_and_the_encoding(tmp_path):
    (path := tmp_path / "a.csv").write_text(CSV.replace("3.5", '"two\nlines"'), "cp1252")
    pairs = [(TEXTS[0], "1"), (TEXTS[1], "2"), ("two\nlines", "3")]
    assert read_texts(path, ["text", "ID"], "cp1252") == pairs


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.txt", "one\nCrème".encode("cp1252"), "a.txt:2: .* --encoding"),
        ("a.dat", b"some\0thing", "a.dat:1: .* holds a NUL byte"),
        ("a.jpg", b"", "is one image; pass a folder"),
        ("a.xlsx", b"PK", r"is a \.xlsx file"),
        ("a.csv", b"id;review\n1;good", "among 'id', 'review'; name one with --column"),
        ("a.csv", b"id,text\n1,good\n2,bad, very", "a.csv:3: the row has 3 fields"),
        ("a.csv", b'id,text\n1,"good\n2,bad\n3,fair', "a.csv:2: .* put quotes around"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}', "a.jsonl:2: found no key .* among 'body'"),
        ("a.jsonl", b'{"text": "a"}\n{"text": 2}', "a.jsonl:2: a text must be a string"),
        ("a.jsonl", b'"a"\n{"text"}', "a.jsonl:2: this is not JSON"),
    ],
)
def test_unclear_texts_are_refused(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        read_texts(tmp_path / name, [], None)


def test_images_are_read_as_they_are_saved(tmp_path):
    gray = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
    image, turned = Image.fromarray(gray), Image.Exif()
    turned[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(gray.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for mode, name in [("RGBA", "alpha.PNG"), ("P", "palette.gif"), ("CMYK", "print.tif")]:
        image.convert(mode).save(tmp_path / name)
    for name in ("._alpha.PNG", ".DS_Store", "phone.heic"):
        (tmp_path / name).write_bytes(b"junk")
    (tmp_path / "loop").symlink_to(tmp_path)
    paths, others = find_images(tmp_path)
    assert (len(paths), others) == (5, [tmp_path / "phone.heic"])
    for path in paths:
        np.testing.assert_array_equal(read_image(path), np.dstack([gray] * 3), path.name)
    with pytest.raises(ValueError, match=r"\._alpha\.PNG cannot be read as an image"):
        read_image(tmp_path / "._alpha.PNG")
