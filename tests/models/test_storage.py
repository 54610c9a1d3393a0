"""The model file, and what happens to files that are not one."""

import errno
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import steepest
from steepest.models import storage
from steepest.models.storage import ModelFileError

rng = np.random.default_rng(0)
frame = pl.DataFrame({"size": rng.standard_normal(60), "town": rng.choice(["Ayr", "Ely", "Rye"], 60)})
labels = pl.Series(rng.choice(["a", "b", "c"], 60))


@pytest.fixture(scope="module")
def model():
    return steepest.LogisticRegression(C=np.inf).fit(frame, labels)


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    steepest.save(model, path := tmp_path_factory.mktemp("models") / "original.npz")
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(original, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path := original.with_name("changed.npz"), "w", compression) as archive:
        for name, content in (members(original) | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def with_header(original, **changes):
    return rewritten(
        original, {"model.json": json.dumps(json.loads(members(original)["model.json"]) | changes)}
    )


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_the_file_holds_plain_arrays_and_no_training_cell(model, original):
    with np.load(original, allow_pickle=False) as arrays:
        assert_array_equal(arrays["weights/0"], model.coef_.T)
    medians = [feature.median for feature in model.model_.encoder.features[:1]]
    for cell in set(frame["size"]) - set(medians):
        assert np.float64(cell).tobytes() not in original.read_bytes()
        assert repr(cell).encode() not in original.read_bytes()


def test_notes_come_back_and_saving_again_gives_the_same_bytes(original, tmp_path):
    fitted = storage.load(original)
    fitted.notes = {"scores": {"AUC": 0.75}, "列": [None, True]}
    storage.save(fitted, first := tmp_path / "first")
    storage.save(again := storage.load(first), second := tmp_path / "second")
    assert again.notes == fitted.notes
    assert first.read_bytes() == second.read_bytes()


def test_a_record_loads_predicts_and_summarises_without_the_heavy_libraries(original):
    script = (
        "import sys, numpy; from steepest.models import inference, storage\n"
        "fitted = storage.load(sys.argv[1]); fitted.predict(numpy.ones((2, 3)))\n"
        "inference.summarize(fitted)\n"
        "assert not {'sklearn', 'numba', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, original], check=True)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("place", ["numpy.lib.format.write_array", "os.fsync"])
def test_a_failed_save_leaves_the_old_file_whole(model, tmp_path, monkeypatch, failure, place):
    def fail(*args, **options):
        raise failure

    (path := tmp_path / "model.npz").write_bytes(b"old")
    monkeypatch.setattr(place, fail)
    with pytest.raises(type(failure)):
        steepest.save(model, path)
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["model.npz"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(model, tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    steepest.save(model, link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert storage.load(real).task == "multiclass"


def test_a_missing_folder_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.npz"):
        steepest.save(model, tmp_path / "absent" / "model.npz")


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", pickle.dumps({"coef": 1}), npy(np.ones(3))])
def test_a_foreign_file(content, tmp_path):
    (path := tmp_path / "model.npz").write_bytes(content)
    with pytest.raises(ModelFileError, match="not a steepest model"):
        storage.load(path)


def test_a_foreign_archive(original, tmp_path):
    np.savez(tmp_path / "other.npz", weights=np.ones(3))
    for path in tmp_path / "other.npz", with_header(original, format="another model"):
        with pytest.raises(ModelFileError, match="not a steepest model"):
            storage.load(path)


def test_a_newer_file(original):
    with pytest.raises(ModelFileError, match=r"version 3 .* Upgrade"):
        storage.load(with_header(original, version=3))


def test_a_file_cut_off_anywhere(original, tmp_path):
    whole, path = original.read_bytes(), tmp_path / "cut.npz"
    for length in [*range(1, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="cut off"):
            storage.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"weights/0.npy": npy(np.array([print], dtype=object))},
        {"weights/0.npy": npy(np.ones((2, 3)))},
        {
            "weights/0.npy": npy(np.ones((3, 3))).replace(
                b"(3, 3), }" + b" " * 16, b"(3, 30000000000000000), }"
            )
        },
        {"bias/0.npy": None},
        {"statistics/flat.npy": npy(np.ones(2))},
        {"model.json": "[" * 100_000},
    ],
    ids=["pickle", "shape", "vast", "missing", "statistics", "nested"],
)
def test_parts_that_make_no_sense(original, changes):
    with pytest.raises(ModelFileError, match="damaged"):
        storage.load(rewritten(original, changes))


@pytest.mark.parametrize("notes", [{"rows": "9"}, {"codes": [1]}, {"layout": {}}, {"held_out": {"rows": 3}}])
def test_notes_that_make_no_sense(original, notes):
    with pytest.raises(ModelFileError, match="wrong form"):
        storage.load(with_header(original, notes=notes))


def test_the_size_limit_holds_for_what_a_file_unpacks_to(model, original, tmp_path, monkeypatch):
    monkeypatch.setattr(storage.archive, "MAX_BYTES", 2**20)
    path = rewritten(original, {"spare.npy": bytes(2**21)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match="the limit is 1 MiB"):
        storage.load(path)
    with pytest.raises(ModelFileError, match="the limit is 1 MiB"):
        storage.save(model.model_, tmp_path / "big.npz", storage.Wrapper(arrays=[np.zeros(2**18)]))
    assert not os.listdir(tmp_path)


@settings(max_examples=200)
@given(place=st.integers(0, 10**6), bit=st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_harmless(model, original, place, bit):
    content = bytearray(original.read_bytes())
    content[place % len(content)] ^= 1 << bit
    (path := original.with_name("flipped.npz")).write_bytes(content)
    try:
        loaded = steepest.load(path)
    except ModelFileError:
        return
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert loaded.summary() == model.summary()


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@settings(max_examples=300)
@given(
    place=st.integers(0, 10**6), value=st.sampled_from([None, True, -1, 10**30, 0.5, "", "x", [], [[]], {}])
)
def test_a_changed_header_is_refused_or_usable(original, place, value):
    header = json.loads(members(original)["model.json"])
    places = list(leaves(header))
    branch, key = places[place % len(places)]
    branch[key] = value
    try:
        loaded = steepest.load(with_header(original, **header))
        assert len(loaded.predict(frame)) == len(frame)
        assert "coefficient" in str(loaded.summary())
    except ValueError as error:
        # A renamed column, or no encoder at all, makes a sound model of other rows.
        assert isinstance(error, ModelFileError) or "lacks" in str(error) or header["encoder"] is None
