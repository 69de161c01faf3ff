"""A hub cache that holds only some of a model's files. The cache is real, and the hub is a folder."""

import shutil
from pathlib import Path

import huggingface_hub
import pytest
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError

import wl
from wl.models import pretrained

COMMIT = "a" * 40


@pytest.fixture
def hub(tiny_llm, tmp_path, monkeypatch):
    """Returns a function that removes files from the cache, and says whether the hub can be reached."""
    repository, snapshot = tmp_path / "hub", tmp_path / "cache/models--someone--model/snapshots" / COMMIT
    shutil.copytree(tiny_llm, repository, ignore=shutil.ignore_patterns("*.safetensors"))
    transformers.AutoModelForCausalLM.from_pretrained(tiny_llm).save_pretrained(repository, max_shard_size="300KB")
    shutil.copytree(repository, snapshot)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs/main").write_text(COMMIT)

    def without(pattern, online):
        def download(name, local_files_only=False, revision=None, **options):
            if local_files_only:
                return huggingface_hub.snapshot_download(
                    name, cache_dir=tmp_path / "cache", local_files_only=True, **options
                )
            if not online:
                raise LocalEntryNotFoundError("no connection")
            assert revision == COMMIT
            return shutil.copytree(repository, snapshot, dirs_exist_ok=True)

        monkeypatch.setattr(pretrained, "snapshot_download", download)
        (removed,) = snapshot.glob(pattern)
        removed.unlink()
        return removed

    return without


NEEDED = ["config.json", "tokenizer.json", "model-00002-*", "*.index.json"]


@pytest.mark.parametrize("pattern", [*NEEDED, "generation_config.json"])
def test_the_rest_is_fetched_from_the_cached_revision(hub, pattern):
    removed = hub(pattern, online=True)
    assert pretrained.fetch_weights("someone/model") == removed.parent
    assert removed.exists()


@pytest.mark.parametrize("pattern", NEEDED)
def test_offline_the_missing_file_is_named(hub, pattern):
    removed = hub(pattern, online=False)
    with pytest.raises(wl.WlError, match=f"someone/model lacks {removed.name}; the hub did not supply"):
        pretrained.fetch_weights("someone/model")


def test_offline_a_file_that_a_model_need_not_have_is_named_and_stops_nothing(hub, capsys):
    removed = hub("generation_config.json", online=False)
    assert pretrained.fetch_weights("someone/model") == removed.parent
    assert "did not supply generation_config.json" in capsys.readouterr().err


def test_a_folder_with_no_tokenizer_is_refused(tiny_llm, tmp_path):
    folder = shutil.copytree(tiny_llm, tmp_path / "llm")
    Path(folder, "tokenizer.json").unlink()
    with pytest.raises(wl.WlError, match=r"lacks tokenizer\.json"):
        pretrained.fetch_weights(str(folder))


def test_a_timeout_of_decades_is_cut_to_one_that_a_socket_can_wait_for(tmp_path, monkeypatch):
    def download(name, local_files_only=False, **_):
        if local_files_only:
            raise LocalEntryNotFoundError("not cached")
        assert 1_000 * huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31  # in milliseconds
        return tmp_path

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(pretrained, "snapshot_download", download)
    assert pretrained.fetch("someone/model") == tmp_path
