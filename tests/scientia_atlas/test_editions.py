"""What an edition's files hold, and what the verifier makes of changed ones."""

import io
import json
import re
import subprocess
import sys
import zipfile

import feedparser
import lxml.html
import pytest

from terret.foundation.errors import TerretError
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.exported import read_export
from terret.scientia_atlas.editions.rendering import bind, tools
from terret.scientia_atlas.editions.verify import verify
from tests.support.editions import CONTRACTS, bundle, data_of, files_of, made_up, pdf_text, window

JSON_MODE = "json_mode_compliance"


@pytest.fixture(scope="module")
def files():
    bundles = [
        bundle("lab/one", JSON_MODE, window(JSON_MODE, [1] * 32 + [0] * 8)),
        bundle("lab/one", "tool_chain_depth", window("tool_chain_depth", [12] * 6, 40, censored=range(6))),
        bundle("lab/two", JSON_MODE, window(JSON_MODE, [0.123] * 3)),
    ]
    return files_of(data_of(bundles, summary="It holds."))


def failed(files):
    return {check.name for check in verify(files).checks if not check.passed}


def remade(files):
    return files | {manifest.MANIFEST: manifest.write_manifest(files, tools())}


def test_it_shows_what_is_thin_stale_bounded_and_unmeasured(files):
    page = " ".join(lxml.html.fromstring(files[manifest.BODY]).body.text_content().split())

    for text in page, pdf_text(files[manifest.PDF]):
        for words in (
            "JSON mode (3 of 10 samples needed)",
            "stale since",
            "≥ 1",
            "Not measured for any model: JSON S",
        ):
            assert words in text
    assert b"0.123" not in files[manifest.DATA]
    assert failed(files) == set()


@pytest.mark.parametrize("name", manifest.BOUND)
def test_a_changed_file_is_found_also_with_the_manifest_remade(files, name):
    changed = files | {name: files[name] + b"\n"}

    assert "files" in failed(changed)
    assert remade(changed)[manifest.MANIFEST] != files[manifest.MANIFEST]
    assert failed(remade(changed)) == {"definitions" if name in (manifest.TRAITS, manifest.PROBES) else "rendering"}
    assert "files" in failed({each: data for each, data in files.items() if each != name})


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda data: data.claims[0].evidence.windows[0].samples.append(1), "figures"),
        (lambda data: setattr(data.claims[0].evidence.profile, "value", 0.80001), "figures"),
        (lambda data: setattr(data.claims[0].evidence.profile.window_ended, "nanos", 1), "figures"),
        (lambda data: setattr(data.claims[0], "text", "It never fails."), "claims"),
        (lambda data: data.claims.append(data.claims[0]), "claims"),
        (lambda data: data.gaps.pop(), "claims"),
    ],
)
def test_changed_data_is_found_also_with_everything_rendered_again(files, change, check):
    data = manifest.read_data(files[manifest.DATA])
    change(data)

    assert check in failed(files_of(data))


def test_other_definitions_give_other_figures_or_are_named(files):
    data, (traits, probes) = manifest.read_data(files[manifest.DATA]), CONTRACTS

    assert failed(bind(data, re.sub(rb'("expiry_hours": )', rb"\g<1>9", traits), probes)) == {"figures"}
    assert b"Another suite" in bind(data, traits, probes + b" ")[manifest.BODY]
    assert b"Another suite" not in files[manifest.BODY]


def test_a_manifest_must_bind_every_file(files):
    listed = json.loads(files[manifest.MANIFEST])
    del listed["files"][manifest.PDF]

    assert "manifest" in failed(files | {manifest.MANIFEST: json.dumps(listed).encode()})
    for wrong in b"", b"[]", b'{"format": "terret-atlas", "files": 1}':
        assert "manifest" in failed(files | {manifest.MANIFEST: wrong})


def test_text_stays_text_in_every_format():
    markup = '<script>x</script><img src="x.png"/>&amp; {{7*7}} ]]>'
    text, names = f"{markup} \x00\u202e", "Łódź Москва Ελλάδα"
    data = data_of(
        made_up([f"{markup}/模型"], [JSON_MODE, "latency"]),
        [{"provider": text, "author": text, "text": text, "url": text}],
        **dict.fromkeys(("title", "disclosure", "license"), text),
        summary=f"{markup} ![a](x.png) [b](javascript:x) *{names}*",
        authors=[{"name": names, "affiliation": text}],
        citations=[{"title": text, "quote": text}],
    )
    files = files_of(data)

    page = lxml.html.fromstring(files[manifest.BODY])
    assert not page.xpath("//script | //img | //link | //*[@src] | //a[not(starts-with(@href, '#'))]")
    assert page.findtext(".//h1") == f"{markup} [U+0000][U+202E]" and "模型" in page.text_content()
    printed = pdf_text(files[manifest.PDF])
    assert printed.count(names) == 2 and markup in printed
    assert "[U+6A21][U+578B]" in printed and "this font lacks" in printed
    feed = feedparser.parse(io.BytesIO(files[manifest.FEED]))
    assert (feed.version, feed.bozo, feed.feed.author) == ("atom10", False, names)
    assert feed.entries[1].title == f"{markup}/模型" and feed.entries[1].title_detail.type == "text/plain"
    assert failed(files) == set()


def test_an_export_is_read_as_people_keep_it(files, tmp_path):
    def archive(entries):
        (path := tmp_path / "atlas.zip").write_bytes(manifest.zipped(entries))
        return path

    in_folder = {f"Atlas/{name}": data for name, data in files.items()}
    assert read_export(archive(in_folder | {"__MACOSX/._atlas.html": b""})) == files
    with pytest.raises(TerretError, match="two files of one name"):
        read_export(archive(in_folder | {"atlas.html": b"Another."}))
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as large:
        large.writestr("atlas.json", b"")
        large.filelist[0].file_size = manifest.MAX_BYTES + 1
    with pytest.raises(TerretError, match="60 MiB"):
        read_export(tmp_path / "large.zip")
    (tmp_path / "atlas.pdf").write_bytes(files[manifest.PDF])
    with pytest.raises(TerretError, match="neither a folder nor"):
        read_export(tmp_path / "atlas.pdf")


def test_more_text_than_can_be_laid_out_is_refused():
    with pytest.raises(TerretError, match="150,000 characters in all"):
        files_of(data_of(made_up(["lab/a"]), [{"provider": "lab", "text": "x" * 10_000}] * 15))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_longest_text_and_forty_models_fit():
    word = "模" * 300
    front = {
        "title": "W" * 500,
        "summary": "- " + "word " * 3999,
        "authors": [{"name": word, "affiliation": word}] * 100,
        "license": word,
        "disclosure": "模" * 4000,
        "citations": [{"title": "模" * 500, "source": "https://a.example/".ljust(2000, "W"), "quote": "模" * 2000}],
        "figures": [{"caption": "模" * 2000, "credit": word}],
    }
    models = [f"lab/{word[:200]}", *(f"lab/model-{number}" for number in range(39))]
    files = files_of(data_of(made_up(models), [{"provider": "lab", "text": "x\n" * 5000}], **front))

    assert failed(files) == set()
    assert "lab/model-38" in pdf_text(files[manifest.PDF])


@pytest.mark.slow
def test_the_service_starts_without_the_renderers():
    code = "import sys, terret.scientia_atlas.__main__; print({'reportlab', 'jinja2', 'markdown_it'} & {*sys.modules})"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
