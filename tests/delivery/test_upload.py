import sys

import fsspec
import pytest

from harness.delivery.kinds import check_delivery, deliver
from harness.delivery.outlet import Destinations
from harness.model.errors import InputError
from tests.support.results import run, save, workload


def upload(result, folder, url):
    (receipt,) = deliver(result, folder, Destinations(upload=url))
    return list(receipt.problems)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def result():
    return run(workload())


@pytest.mark.parametrize("ending", ["", "/", "//"])
def test_the_folder_is_copied_under_its_name_and_again_to_the_same_place(tmp_path, result, ending):
    folder = save(result, tmp_path / "monday")
    (folder / "serve" / "b[1].txt").write_text("not a pattern")
    for _ in range(2):
        assert upload(result, folder, f"file://{tmp_path}/store/runs{ending}") == []
    assert files(tmp_path / "store") == {f"runs/monday/{name}": data for name, data in files(folder).items()}


def test_a_store_without_folders_works_too(tmp_path, result):
    store, root = fsspec.filesystem("memory"), f"/{result.id}"
    check_delivery(run(), Destinations(upload=f"memory:/{root}"))
    upload(result, save(result, tmp_path / "run"), f"memory:/{root}")
    found = store.find(root)
    store.rm(root, recursive=True)
    assert found == [f"{root}/run/result.json", f"{root}/run/serve/server.csv"]


def test_an_earlier_run_of_the_same_name_is_not_overwritten(tmp_path):
    first, second = run(workload()), run(workload())
    for result in (first, second):
        upload(result, save(result, tmp_path / result.id / "out"), str(tmp_path / "store"))
    assert first.id in (tmp_path / "store/out/result.json").read_text()
    assert second.id in (tmp_path / f"store/out-{second.id}/result.json").read_text()


def test_links_are_not_followed_out_of_the_folder(tmp_path, result):
    folder = save(result, tmp_path / "run")
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("secret")
    (folder / "file").symlink_to(tmp_path / "private/key")
    (folder / "folder").symlink_to(tmp_path / "private")
    upload(result, folder, str(tmp_path / "store"))
    assert sorted(files(tmp_path / "store")) == ["run/result.json", "run/serve/server.csv"]


def test_a_failed_upload_keeps_the_run_and_says_how_to_try_again(tmp_path, result):
    folder = save(result, tmp_path / "run")
    before = files(folder)
    (tmp_path / "store").write_text("a file")
    (problem,) = upload(result, folder, str(tmp_path / "store"))
    assert f"harness report {folder} --upload" in problem
    assert files(folder) == before


def test_an_upload_onto_the_run_itself_does_not_empty_it(tmp_path, result):
    folder = save(result, tmp_path / "run")
    before = files(folder)
    upload(result, folder, str(tmp_path))
    assert files(folder) == before


def test_the_check_leaves_nothing_in_the_store(tmp_path):
    check_delivery(run(), Destinations(upload=str(tmp_path / "store")))
    assert files(tmp_path) == {}


@pytest.mark.parametrize("url", ["nosuch://user:secret@bucket/runs", "{folder}/file/runs", ""])
def test_a_store_that_cannot_be_written_is_refused_before_the_run(tmp_path, url):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="upload") as raised:
        check_delivery(run(), Destinations(upload=url.format(folder=tmp_path)))
    assert "secret" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    with pytest.raises(InputError, match=r"memory-growth-harness\[upload\]"):
        check_delivery(run(), Destinations(upload="memory://runs"))
