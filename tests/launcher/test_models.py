import pytest

from terret.foundation.errors import TerretError
from terret.launcher import ollama
from terret.launcher.models import choose_files, ensure_model

SAFETENSORS = ["config.json", "model.safetensors", "tokenizer.json"]
GGUFS = ["m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf"]


@pytest.mark.parametrize(
    ("names", "tag", "chosen"),
    [
        ([*SAFETENSORS, "README.md", "onnx/config.json", "consolidated.safetensors", "a.bin"], "", SAFETENSORS),
        (SAFETENSORS, "latest", SAFETENSORS),
        (GGUFS + SAFETENSORS, "", ["m-Q4_K_M.gguf"]),
        (GGUFS, "q8_0", ["m-Q8_0.gguf"]),
        (GGUFS, "F16", ["m-F16.gguf"]),
        (["only.GGUF"], "", ["only.GGUF"]),
        (["all_results.json", "config.json", "model.safetensors"], "", ["config.json", "model.safetensors"]),
    ],
)
def test_only_the_files_that_ollama_needs_are_taken(names, tag, chosen):
    assert sorted(choose_files("a/b", names, tag)) == chosen


@pytest.mark.parametrize(
    ("names", "tag", "message"),
    [
        (["config.json", "pytorch_model.bin"], "", "no safetensors"),
        (["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"], "", "no single GGUF"),
        (GGUFS, "Q2_K", "m-Q8_0.gguf"),
        (["a.gguf", "b.gguf"], "", "a.gguf, b.gguf"),
    ],
)
def test_files_that_cannot_be_used_are_explained(names, tag, message):
    with pytest.raises(TerretError, match=message):
        choose_files("a/b", names, tag)


@pytest.mark.parametrize(
    ("source", "message"),
    [("", "not a model"), ("two words", "not a model"), ("a/../b", "not a model"), ("./gone", "does not exist")],
)
async def test_a_wrong_name_is_refused_before_anything_is_installed(tmp_path, proxy, source, message):
    with pytest.raises(TerretError, match=message):
        await ensure_model(source, tmp_path)
    assert not proxy.requests


@pytest.mark.parametrize(
    ("source", "listed"),
    [
        ("qwen3:4b", "qwen3:4b"),
        ("QWEN3:4b ", "qwen3:4b"),
        ("owner/model", "Owner/Model:latest"),
        ("https://huggingface.co/Owner/Model/tree/main", "Owner/Model:latest"),
        ("hf.co/Owner/Other:Q8_0", "hf.co/Owner/Other:Q8_0"),
    ],
)
async def test_a_stored_model_is_found_without_a_server(tmp_path, proxy, source, listed):
    for path in "site/library/qwen3/4b", "site/Owner/Model/latest", "hf.co/Owner/Other/Q8_0":
        (ollama.folder() / "models/manifests" / path).parent.mkdir(parents=True)
        (ollama.folder() / "models/manifests" / path).touch()
    assert await ensure_model(source, tmp_path) == listed
    assert ollama.stored_name("model") is None
    assert not proxy.requests
