"""Gradus in a process that it does not own."""

import ctypes
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import gradus
import numpy as np
import pytest
import torch
from common import RATE, Model, assert_close, rows, torch_losses
from torch.utils.data import DataLoader

# Needs NumPy alone.
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import gradus
def start(threads=2):
    return gradus.Trainer(sys.argv[1], params={"w": np.eye(64, dtype=np.float32)}, lr=0.01, threads=threads)
x = np.ones((256, 64), np.float32)
"""
GRAPH = """graph(%x : Float(*, 64), %w : Tensor):
  %y = aten::linear(%x, %w)
  %s = aten::square(%y)
  %loss = aten::mean(%s)
  return (%loss)
"""


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "graph.ir").write_text(GRAPH)
    return tmp_path / "graph.ir"


def run(graph, code, first=""):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", first + PRELUDE + textwrap.dedent(code), graph]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_numpy_alone_and_no_signal_handlers(graph):
    run(
        graph,
        """
        def caught():
            return int(next(line for line in open("/proc/self/status") if "SigCgt" in line).split()[1], 16) % 2**31
        before, trainer = caught(), start()
        assert trainer.step(x) == 1 > trainer.step(x=x) and trainer.steps == 2
        trainer.write("w", 2 * np.eye(64, dtype=np.float32))
        assert trainer.evaluate(x) == 4 and trainer.read("w")[0, 0] == 2 and trainer.names() == ["w"]
        assert caught() == before and "torch" not in sys.modules
        """,
    )


@pytest.mark.parametrize("first", ["import torch", "import gradus"])
def test_either_import_order(graph, first):
    code = """
        trainer = start()
        trainer.step(x)
        import torch
        assert (torch.ones(300, 300) @ torch.ones(300, 300)).min() == 300 and trainer.step(torch.ones(8, 64)) < 1
        """
    run(graph, code, first)


def test_the_module_shows_no_symbols_of_llvm():
    module = ctypes.CDLL(gradus._native.__file__)
    assert hasattr(module, "PyInit__native") and not hasattr(module, "LLVMInitializeX86Target")


def test_ctrl_c_ends_a_loop_and_leaves_the_trainer_usable(graph):
    run(
        graph,
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        trainer = start()
        trainer.step(x)
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                trainer.step(x)
        except KeyboardInterrupt:
            assert trainer.step(x) < 1
        """,
    )


def test_exit_while_daemon_threads_train_and_compile(graph):
    run(
        graph,
        """
        def train():
            trainer = start()
            while True:
                trainer.step(x)
                started.set()
        def compile_anew():
            for count in range(1, 10**9):
                start(1).step(x[: count % 256 + 1])
        started = threading.Event()
        for work in train, compile_anew:
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        """,
    )


def test_a_forked_child_gets_an_error_and_can_start_anew(graph):
    run(
        graph,
        """
        trainer = start()
        trainer.step(x)
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0 and trainer.step(x) < 1
        else:
            try:
                trainer.step(x)
                sys.exit(1)
            except gradus.Error as error:
                assert "fork" in str(error) and start().step(x) == 1
        """,
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_data_loader_workers_see_current_weights():
    model = Model(lambda m, x: m.fc(x).square().mean())
    trainer = gradus.Trainer(model, lr=RATE, threads=2)
    loader = DataLoader(
        rows(3, 3), None, num_workers=2, multiprocessing_context="fork", collate_fn=lambda b: (b[0], model(b[0]).item())
    )
    for _ in range(2):
        x, seen_by_worker = next(iter(loader))
        assert_close(trainer.step(x), seen_by_worker)


def test_a_step_releases_the_gil(graph):
    trainer, x = gradus.Trainer(graph, params={"w": np.eye(64, dtype=np.float32)}), np.ones((4096, 64), np.float32)
    may_start, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (may_start.wait(), has_run.set()))
    interval = sys.getswitchinterval()
    # Now only a release lets the other thread run.
    sys.setswitchinterval(1e4)
    try:
        other.start()
        may_start.set()
        assert any(trainer.step(x) and has_run.is_set() for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)


def test_trainers_on_several_threads_at_once():
    models, batches = [Model(lambda m, x: m.fc(x).square().mean()) for _ in range(3)], rows(3, 3, 3, 5)
    twins = [Model(model.body) for model in models]
    for twin, model in zip(twins, models, strict=True):
        twin.load_state_dict(model.state_dict())

    def train(model):
        trainer = gradus.Trainer(model, lr=RATE, threads=2)
        return [trainer.step(*batch) for batch in batches]

    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(train, models)), [torch_losses(twin, batches) for twin in twins])


@pytest.mark.parametrize("flushes", [False, True])
def test_floating_point_modes_stay(graph, flushes):
    tiny = float.fromhex("0x1p-1022")
    torch.set_flush_denormal(flushes)
    try:
        gradus.Trainer(graph, params={"w": torch.eye(64)}).step(torch.ones(4, 64))
        assert (tiny / 2 == 0) == flushes
    finally:
        torch.set_flush_denormal(False)
