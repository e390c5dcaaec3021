"""The folder of compiled objects saves time, and can never change a result."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mlir_ad as ad

PROGRAM = "import mlir_ad as ad; print(ad.jit(ad.grad(lambda x: x * x * x))(2.0))"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIR_AD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def times(factor):
    return ad.jit(lambda x: x * factor)(np.ones(40))[0]


def entries(folder):
    """A file that is stored again gets another inode."""
    return {path: path.stat().st_ino for path in folder.glob("llvmcache-*")}


def test_second_compilation_loads(folder):
    assert times(3) == 3
    stored = entries(folder)
    assert len(stored) == 1
    assert times(3) == 3
    assert entries(folder) == stored


def test_program_and_options_are_in_the_key(folder):
    assert (times(3), times(4)) == (3, 4)
    with ad.config.override(optimize=False):
        assert times(3) == 3
    assert len(entries(folder)) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:200] + bytes(300) + data[500:]],
    ids=["empty", "torn", "overwritten"],
)
def test_damaged_file_is_replaced(folder, damage):
    times(3)
    (path,) = entries(folder)
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert times(3) == 3
    assert path.read_bytes() == whole


def test_file_under_another_name_is_not_loaded(folder):
    times(3)
    (three,) = entries(folder)
    times(4)
    (four,) = set(entries(folder)) - {three}
    three.replace(four)
    assert times(4) == 4


def test_what_others_can_write_is_not_used(folder):
    times(3)
    (path,) = stored = entries(folder)
    path.chmod(0o666)
    assert times(3) == 3
    assert entries(folder) != stored
    folder.chmod(0o777)
    path.unlink()
    assert times(3) == 3
    assert not entries(folder)


def test_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert times(3) == 3


def test_read_only_folder(folder):
    folder.mkdir(0o500)
    # Root may write anywhere until it gives up that right.
    limited = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert float(subprocess.check_output([*limited, sys.executable, "-c", PROGRAM])) == 12
    assert not entries(folder)


def test_full_disk(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)); "
    assert float(subprocess.check_output([sys.executable, "-B", "-c", limit + PROGRAM])) == 12
    assert not entries(folder)


def test_concurrent_processes(folder):
    command = [sys.executable, "-c", PROGRAM]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ) for _ in range(4)
    ]
    assert [float(process.communicate()[0]) for process in processes] == [12] * 4
    assert len(entries(folder)) == 1


def test_function_with_a_callback_is_loaded_and_runs_its_own(folder):
    def apply(callback):
        return ad.jit(lambda x: 2 * ad.pure_callback(callback, x, x))(np.ones(3))[0]

    callbacks = [lambda x: x + 1, lambda x: x + 2]
    assert [*map(apply, callbacks)] == [4, 6]
    assert len(entries(folder)) == 1
