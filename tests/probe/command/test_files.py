import argparse
import gzip
import json
import os
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

from bitsweep.probe.command import files
from bitsweep.probe.command.formats.entries import OutFolder


def described(folder):
    written = list(files.read(folder))
    for _, field, kind in written:
        assert field.compare == "whole" and field.data.flags.c_contiguous and field.data.dtype.isnative
        assert kind != "bytes" or (field.dtype, field.data.shape) == ("uint64", ())
    assert len({name for name, _, _ in written}) == len(written)
    return {name: (kind, field.dtype, field.data.tolist()) for name, field, kind in written}


def values(folder):
    return {name: "bytes" if kind == "bytes" else data for name, (kind, _, data) in described(folder).items()}


@pytest.fixture
def of_file(tmp_path_factory):
    def read(name, content, how=described):
        folder = tmp_path_factory.mktemp("out")
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return how(folder)

    return read


@pytest.fixture
def two_folders(tmp_path):
    folders = tmp_path / "one", tmp_path / "the other é"
    for folder in folders:
        folder.mkdir()
    return folders


def test_numpys_files_are_arrays_in_order_of_name(tmp_path):
    (tmp_path / "a").mkdir()
    np.save(tmp_path / "z.npy", np.asfortranarray(np.arange(4, dtype=">f4").reshape(2, 2)))
    np.savez_compressed(tmp_path / "a/b.npz", w=np.float16(2), config={"lr": 1}, names=["x"])
    np.save(tmp_path / "rows.npy", np.array([(1, 0.5)], [("step", "i4"), ("loss", "f8")]))
    with open(tmp_path / "two.npy", "wb") as file:
        np.save(file, [1.0])
        np.save(file, [2.0])
    assert list(values(tmp_path).items()) == [
        ("a/b.npz:config", "bytes"),
        ("a/b.npz:names", "bytes"),
        ("a/b.npz:w", 2.0),
        ("rows.npy:step", [1]),
        ("rows.npy:loss", [0.5]),
        ("two.npy:0", [1.0]),
        ("two.npy:1", [2.0]),
        ("z.npy", [[0, 1], [2, 3]]),
    ]
    assert described(tmp_path)["z.npy"][:2] == ("array", "float32")


def test_safetensors_are_read_as_torch_reads_them(tmp_path):
    import torch
    from safetensors.torch import save_file

    codes = torch.arange(256, dtype=torch.uint8)
    tensors = {name: codes.clone().view(getattr(torch, name)) for name in ("float8_e4m3fn", "float8_e5m2")}
    for name in ("bfloat16", "float16", "float64", "int64", "uint8", "bool"):
        tensors[name] = (torch.arange(6).reshape(2, 3) / 3).to(getattr(torch, name))
    save_file({**tensors, "empty": torch.ones(0, 2), "scalar": torch.tensor(2.0)}, tmp_path / "m.safetensors")
    read = {name.partition(":")[2]: field for name, field, _ in files.read(tmp_path)}
    assert read["empty"].data.shape == (0, 2) and read["scalar"].data.shape == ()
    for name, tensor in tensors.items():
        assert read[name].dtype == name
        np.testing.assert_array_equal(read[name].data, tensor.double().numpy())
    assert read["bfloat16"].data.dtype == np.float32


@pytest.mark.parametrize(
    ("name", "as_zip"), [("w.pt", True), ("w", True), ("w.json", True), ("w.ckpt", False)]
)
def test_torchs_files_are_read_whatever_their_name(tmp_path, name, as_zip):
    import torch

    saved = {
        "model": {"0.weight": torch.nn.Parameter(torch.tensor([[1.0, 2], [3, 4]]).bfloat16().T)},
        "groups": [{"lr": 0.1, "betas": (0.9, 0.99), "name": "all"}],
        "sparse": torch.tensor([0, 5.0]).to_sparse(),
    }
    torch.save(saved, tmp_path / name, _use_new_zipfile_serialization=as_zip)
    read = described(tmp_path)
    assert read[f"{name}:model.0.weight"] == ("array", "bfloat16", [[1, 3], [2, 4]])
    assert read[f"{name}:groups.0.lr"] == ("text", "float64", 0.1)
    assert read[f"{name}:groups.0.betas"] == ("text", "float64", [0.9, 0.99])
    assert read[f"{name}:groups.0.name"][0] == "bytes"
    assert read[f"{name}:sparse.values"] == ("array", "float32", [5])


def test_pickled_objects_are_never_loaded(tmp_path):
    import torch

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    torch.save(MakesAFolder(), tmp_path / "a.pt")
    np.save(tmp_path / "b.npy", np.array([MakesAFolder()]))
    (tmp_path / "c.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    assert values(tmp_path) == {"a.pt": "bytes", "b.npy": "bytes", "c.pkl": "bytes"}
    assert not (tmp_path / "loaded").exists()


def test_without_torch_its_files_are_still_compared(two_folders, monkeypatch):
    import torch

    for value, folder in enumerate(two_folders):
        torch.save(torch.tensor(value), folder / "w.pt")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "bitsweep.frameworks.torch.saved", raising=False)
    assert values(two_folders[0]) == {"w.pt": "bytes"}
    assert described(two_folders[0]) != described(two_folders[1])


TEXTS = [
    ("a.csv", "step,loss,tag\n1,0.5,x\n2,1e-3,y\n", {":step": [1, 2], ":loss": [0.5, 1e-3], ":tag": "bytes"}),
    ("a.tsv", "1\t2.5\n3\t-inf\n", {":0": [1, 3], ":1": [2.5, -np.inf]}),
    ("a.csv", "cat,0.5\ndog,0.25\n", {":0": "bytes", ":1": [0.5, 0.25]}),
    ("a.csv", "x,x\n1,\n2,3\n", {":x": [1, 2], ":x #2": [3], ":x (other than numbers)": "bytes"}),
    ("a.json", '{"m": {"w": [[1, 2], [3, 4]]}, "t": 0.5, "s": "x"}', {":m.w": [[1, 2], [3, 4]], ":t": 0.5, ":s": "bytes"}),
    ("a.json", '{"log": [{"loss": 2}, {"loss": 1.5}]}', {":log.loss": [2, 1.5]}),
    ("a.jsonl", '{"loss": 2}\n\n{"loss": 1.5}\n', {":loss": [2, 1.5]}),
    ("a.txt", "# loss\n1.5\n2\n", {"": [1.5, 2], ":comments": "bytes"}),
    ("a.txt", "1 2\n3 4\n", {"": [[1, 2], [3, 4]]}),
    ("a.txt", "loss 1.5\nloss 2\n", {"": "bytes"}),
    ("a.json", '{"cut": [1,\n', {"": "bytes"}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "expected"), TEXTS)
def test_numbers_in_text_are_fields_however_it_is_encoded(of_file, name, text, expected):
    assert of_file(name, text, values) == {name + key: value for key, value in expected.items()}
    for encoding in ("utf-8-sig", "utf-16"):
        assert of_file(name, text.replace("\n", "\r\n").encode(encoding)) == of_file(name, text)


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.csv", "x\n1\nok\n", "x\n1\nbad\n"),
        ("a.csv", "x,y\n1,\n,2\n", "x,y\n,2\n1,\n"),
        ("a.csv", "seed\n9007199254740993\n", "seed\n9007199254740992\n"),
        ("a.csv", "id\n12e4567\n", "id\n13e4567\n"),
        ("a.json", "[9007199254740993]", "[9007199254740992]"),
        ("a.json", "[[1], [2, 3]]", "[[1, 2], [3]]"),
        ("a.json", '{"a": true}', '{"a": 1}'),
        ("a.json", '{"a": []}', '{"a": {}}'),
        ("a.json", '{"a": 1, "a": 3}', '{"a": 2, "a": 3}'),
        ("a.json", '{"a.b": 1, "a": {"b": 2}}', '{"a.b": 2, "a": {"b": 1}}'),
        ("a.jsonl", '{"a": 1}\n{"b": 1}\n', '{"b": 1}\n{"a": 1}\n'),
        ("a.txt", "1\n2 3\n", "1 2\n3\n"),
        ("a.pkl", pickle.dumps([0.1]), pickle.dumps([np.nextafter(0.1, 1).item()])),
        ("a.gz", gzip.compress(b"one"), gzip.compress(b"two")),
        ("a.bin", b"\r\n", b"\n"),
    ],
)
def test_a_difference_in_content_shows(of_file, name, one, other):
    assert of_file(name, one) != of_file(name, other)


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "pt", "json", "jsonl", "txt", "gz"])
def test_a_file_that_is_not_what_it_seems_is_bytes(of_file, suffix):
    starts = [
        b"",
        b"\x93NUMPY\x01",
        b"PK\x03\x04a/data.pkl",
        b"\x1f\x8b\x08",
        b"\x80\x04\x8e" + b"\x7f" * 8,
        b"\xff\xfe\0",
    ]
    read = [of_file(f"a.{suffix}", start)[f"a.{suffix}"] for start in starts]
    assert {kind for kind, _, _ in read} == {"bytes"} and len(set(read)) == len(starts)


def test_the_folders_path_and_an_archives_time_make_no_difference(two_folders):
    import torch

    for time, folder in enumerate(two_folders):
        path = f"{folder}/w.pt"
        (folder / "a.json").write_text(json.dumps({"out": path, path: 1}))
        (folder / "a.jsonl").write_text("cut short " + json.dumps(path))
        (folder / "a.csv").write_text(f"file,n\n{path},1\n")
        (folder / "a.log.gz").write_bytes(gzip.compress(path.encode(), mtime=time))
        (folder / "a.pkl").write_bytes(pickle.dumps({"out": path, "folder": folder}))
        (folder / "latest").symlink_to(path)
        np.savez(folder / "a.npz", out=path, config={"out": path})
        torch.save({"out": path}, folder / "a.pt")
        torch.save(argparse.Namespace(out=path, folder=folder), folder / "args.bin")
    assert described(two_folders[0]) == described(two_folders[1])


def test_the_folders_path_is_found_wherever_a_file_is_cut(tmp_path):
    out, content = OutFolder(tmp_path), os.fsencode(f"a {tmp_path}{tmp_path} b {tmp_path}")
    expected = out.digest("", [b"a {out}{out} b {out}"]).field.data
    for step in range(1, len(content)):
        assert (
            out.digest("", (content[at : at + step] for at in range(0, len(content), step))).field.data
            == expected
        )


def test_links_and_pipes_are_not_opened(two_folders):
    folder, outside = two_folders
    np.save(outside / "x.npy", [1.0])
    (folder / "file.npy").symlink_to(outside / "x.npy")
    (folder / "folder").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe.csv")
    assert values(folder) == dict.fromkeys(["file.npy", "folder", "loop", "pipe.csv"], "bytes")
    assert values(folder / "removed") == {}


def test_a_large_file_is_not_held_in_memory(tmp_path):
    with open(tmp_path / "large.txt", "wb") as file:
        file.truncate(40_000_000)
    tracemalloc.start()
    try:
        assert values(tmp_path) == {"large.txt": "bytes"}
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
