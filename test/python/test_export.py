"""What `gradus.export` keeps of a model."""

import os
import random
import subprocess
from collections import namedtuple
from pathlib import Path

import gradus
import numpy as np
import pytest
import torch
from common import Model, assert_close, assert_export_follows, rows, torch_losses
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

TABLE = torch.linspace(-1, 1, 1200).view(300, 4)


def with_buffer(model, name, tensor, persistent=True):
    model.register_buffer(name, tensor, persistent)
    return model


def tied():
    model = Model(lambda m, x: m.other(m.fc(x).tanh()).square().mean(), other=nn.Linear(4, 4))
    model.other.weight = model.fc.weight
    return model


def frozen():
    model = Model(lambda m, x: m.conv(m.fc(x)[:, None]).square().mean(), conv=nn.Conv1d(1, 2, 3))
    model.conv.requires_grad_(False)
    return model


def gradient_modes(m, x):
    h = m.fc(x)
    with torch.no_grad():
        target = h.sin()
        with torch.enable_grad():
            kept = h.cos()
        target = target + h
    with torch.inference_mode():
        inferred = h.tanh()
    return (h * target + kept + inferred + h * h.data).mean()


def writes(m, x):
    h = m.fc(x)
    m.average = 0.9 * m.average + 0.1 * h.detach().mean(0)
    m.state = m.state / 2 + h.detach().sum(0)
    m.count.add_(1)
    m.decaying.data.mul_(0.5)
    y = h.clone()
    y[:, 0] = m.count
    return (y * m.average + h * m.state + h * m.decaying).mean()


def autocast(m, x):
    with torch.autocast("cpu", torch.bfloat16):
        h = m.fc(x)
        with torch.autocast("cpu", enabled=False):
            h = h.float() @ m.fc.weight
        return F.mse_loss(h @ m.fc.weight, x)


def python_branches(m, x):
    h = m.fc(x)
    m.count.add_(1)
    if x.isnan().any():
        raise ValueError("NaN in the input")
    with torch.no_grad():
        factor = 2 if x.sum() > 0 else 3
    if x[0, 0].item() > 0:
        h = h.sin()
    return (h * factor * m.count).mean()


def cond(m, x):
    h = m.fc(x)
    return torch.cond(x.sum() > 0, lambda h: m.fc(h).sin(), lambda h: h.cos(), (h,)).mean()


def while_loop(m, x):
    with torch.no_grad():
        _, y = torch.while_loop(
            lambda i, y: y.abs().max() < 9, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x.clone())
        )
    return (m.fc(x) * y).mean()


def sizes(m, x):
    h = m.fc(x).view(len(x) * 2, -1)
    return (h[: (x.size(0) + 1) // 2].sum() + (h.T * torch.arange(h.size(0))).sum()) / len(x) ** 1.5


MODELS = {
    "plain attributes": lambda: Model(
        lambda m, x: (m.fc(x) * m.mask + m.pair[1] * m.named["a"]).square().mean(),
        mask=torch.rand(4),
        pair=[torch.rand(4), torch.rand(4)],
        named={"a": torch.rand(4)},
    ),
    "constants": lambda: Model(lambda m, x: (m.fc(x) * torch.tensor([0.1, -2, 3e-7, 1]) @ TABLE.T).square().mean()),
    "non-persistent buffer": lambda: with_buffer(Model(lambda m, x: (m.fc(x) * m.b).mean()), "b", torch.rand(4), False),
    "tied weights": tied,
    "frozen": frozen,
    "gradient modes": lambda: Model(gradient_modes),
    "writes": lambda: with_buffer(
        Model(writes, state=torch.ones(4), count=torch.zeros(()), decaying=torch.ones(4)), "average", torch.ones(4)
    ),
    "mode": lambda: Model(
        lambda m, x: m.norm(m.fc(x)[:, :, None].repeat(1, 1, 2)).exp().mean() * (2 if m.training else 3),
        norm=nn.BatchNorm1d(4),
    ),
    "norm in evaluation mode": lambda: Model(lambda m, x: m.norm(m.fc(x)).exp().mean(), norm=nn.BatchNorm1d(4).eval()),
    "Python branches": lambda: Model(python_branches, count=torch.zeros(())),
    "cond": lambda: Model(cond),
    "while_loop": lambda: Model(while_loop),
    "sizes": lambda: Model(sizes),
    "special at one row": lambda: Model(lambda m, x: m.fc(x).mean() * (5 if x.size(0) == 1 else 1)),
    "mask": lambda: Model(lambda m, x: m.fc(x)[x > -1].square().sum() / (x > -1).sum().item()),
    "recurrent": lambda: Model(
        lambda m, x: m.rnn(m.fc(x).view(-1, 2, 2))[0].mean(), rnn=nn.LSTM(2, 3, batch_first=True)
    ),
    "decomposed": lambda: Model(
        lambda m, x: (torch.sinc(m.fc(x)) + torch.special.ndtr(m.fc(x)) + torch.heaviside(x, x)).mean()
    ),
    "checkpointed": lambda: Model(
        lambda m, x: checkpoint(m.fc, checkpoint(m.fc, m.fc(x), use_reentrant=True), use_reentrant=False).mean()
    ),
    "cache": lambda: Model(lambda m, x: (setattr(m, "last", m.fc(x)), m.last.square().mean())[1]),
    "odd names": lambda: Model(
        lambda m, x: m.parts['a "b" #, é'](x).square().mean(), parts=nn.ModuleDict({'a "b" #, é': nn.Linear(4, 2)})
    ),
}


@pytest.mark.filterwarnings("error:gradus")
@pytest.mark.parametrize("name", MODELS)
def test_trains_as_in_pytorch(name, tmp_path):
    assert_export_follows(MODELS[name](), rows(3, 3, 5, 1, 2, 3, 3, 3), tmp_path)


def test_an_example_of_one_row_leaves_the_batch_free(tmp_path):
    assert_export_follows(Model(sizes), rows(1, 4, 2, 3), tmp_path)


def test_autocast_regions_keep_their_types(tmp_path):
    model, [(x,)] = Model(autocast), rows(8)
    wanted = model(x).item()
    assert abs(wanted - F.mse_loss(model.fc(x) @ model.fc.weight @ model.fc.weight, x).item()) > 1e-5
    assert_close(gradus.Trainer(gradus.export(model, x, tmp_path)).evaluate(x), wanted, 1e-6)


def test_mixed_precision_spares_regions_without_autocast_and_tables_of_positions(tmp_path):
    def body(m, x):
        angles = torch.arange(1000.0, 1004)[:, None] @ m.frequency
        with torch.autocast("cpu", enabled=False):
            return (m.fc(x) * angles.sin()).mean()

    model, x = Model(body, frequency=torch.rand(1, 4)), torch.randn(4, 4)
    trainer = gradus.Trainer(gradus.export(model, x, tmp_path, free_axes=()), precision="bf16")
    assert_close(trainer.evaluate(x), model(x).item(), 1e-5)


def test_constants_are_exact(tmp_path):
    def body(m, x):
        return (
            x * 0.1234567890123,
            torch.tensor([1 / 3, -0.0, float("inf"), 5e-324], dtype=torch.float64),
            torch.tensor(2**62 + 1),
        )

    model, x = Model(body), torch.randn(2, 4, dtype=torch.float64)
    for found, wanted in zip(gradus.Trainer(gradus.export(model, x, tmp_path)).forward(x), model(x), strict=True):
        assert found.tobytes() == wanted.numpy().tobytes()


def test_dropout_follows_the_mode(tmp_path):
    model, x = Model(lambda m, x: m.drop(x + 0 * m.fc(x)).square().mean(), drop=nn.Dropout(0.5)), torch.ones(500, 4)
    trainer = gradus.Trainer(gradus.export(model, x, tmp_path))
    first, second = trainer.step(x), trainer.step(x)
    assert first != second and abs(first - 2) < 0.2 and trainer.evaluate(x) == 1


def test_nested_and_keyword_inputs_and_outputs(tmp_path):
    Scores = namedtuple("Scores", "accuracy logits")

    class Nested(nn.Linear):
        def forward(self, pair, bias, *, extra, scale=1, absent=None):
            logits = super().forward(pair[0] - pair[1] + extra["shift"]) * scale + bias
            return {"scores": Scores((logits > 0).float().mean(), logits), "nothing": absent, "loss": logits.mean()}

    model, (a, b, c, d) = Nested(4, 4), torch.randn(4, 6, 4)
    exported = gradus.export(model, ((a, a), a), tmp_path, kwargs={"extra": {"shift": a}, "scale": 0.5})
    wanted = model((a, b), c, extra={"shift": d}, scale=0.5)
    trainer, batch = gradus.Trainer(exported), {"pair.0": a, "pair.1": b, "bias_": c, "extra.shift": d}
    assert_close([torch.from_numpy(x) for x in trainer.forward(**batch)], [wanted["loss"], *wanted["scores"]])
    trainer.evaluate(**batch)
    assert_close(trainer.metrics, {"scores.accuracy": wanted["scores"].accuracy.item()})


def test_a_loss_function_and_its_buffers(tmp_path):
    batches = [(torch.randn(count, 4), torch.randint(3, (count,))) for count in (4, 6, 1)]
    assert_export_follows(nn.Linear(4, 3), batches, tmp_path, loss=nn.CrossEntropyLoss(torch.rand(3)))


def test_other_free_axes(tmp_path):
    model = Model(lambda m, x: m.fc(x).square().sum() / x.size(1))
    assert_export_follows(model, [(torch.randn(2, n, 4),) for n in (3, 7)], tmp_path, free_axes=(0, 1))


def test_sizes_that_the_trace_does_not_hold_for_are_refused(tmp_path):
    model = Model(lambda m, x: m.fc(x).sum() / x.size(1) * (2 if x.size(0) > 4 else 1))
    trainer = gradus.Trainer(gradus.export(model, torch.randn(6, 3, 4), tmp_path))
    trainer.step(torch.randn(5, 3, 4))
    for shape in (4, 3, 4), (6, 2, 4), (6, 4):
        with pytest.raises(gradus.Error, match=r"x of \[\*, 3, 4\], if x.size\(0\) > 4 \(.*test_export.py:\d+\)"):
            trainer.step(torch.randn(shape))


def test_a_model_that_fixes_the_batch_gets_a_warning_and_a_check(tmp_path):
    model = Model(lambda m, x: sum(m.fc(x[row]).square().sum() for row in range(x.size(0))))
    with pytest.warns(UserWarning, match="cannot leave the sizes free"):
        exported = assert_export_follows(model, rows(3, 3), tmp_path)
    with pytest.raises(gradus.Error, match="the model was traced for"):
        gradus.Trainer(exported).step(torch.randn(4, 4))


def test_what_the_model_raises_on_the_data_is_an_error_of_the_step(tmp_path):
    trainer = gradus.Trainer(gradus.export(MODELS["Python branches"](), torch.ones(2, 4), tmp_path))
    with pytest.raises(gradus.Error, match="ValueError: NaN in the input"):
        trainer.step(torch.full((2, 4), torch.nan))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def counting(m, x):
    m.calls += 1
    return m.fc(x).mean() / m.calls


def starting_late(m, x):
    m.state = x.mean(0) if m.state is None else m.state + x.mean(0)
    return (m.fc(x) * m.state).mean()


def looping(m, x):
    while not x.sum() > 100:
        x = x + 1
    return m.fc(x).mean()


def view_of_weight():
    model = Model(lambda m, x: m.fc(x @ m.transposed).mean())
    model.transposed = model.fc.weight.detach().T
    return model


HERE = r"test_export.py:\d+: "
REFUSED = {
    HERE + "Gradus does not have the operator aten::linalg_inv": lambda: Model(
        lambda m, x: torch.linalg.inv(m.fc.weight).sum()
    ),
    HERE + "the result of aten.fft_fft.* torch.complex64": lambda: Model(
        lambda m, x: torch.fft.fft(m.fc(x)).abs().sum()
    ),
    HERE + "Reverse has a backward of its own": lambda: Model(lambda m, x: Reverse.apply(m.fc(x)).sum()),
    HERE + "a gradient hook": lambda: Model(lambda m, x: (h := m.fc(x), h.register_hook(torch.neg))[0].sum()),
    HERE + "torch.export fails": lambda: Model(lambda m, x: m.fc(x).sum() * np.median(x.numpy())),
    HERE + "the data decide this Python branch or loop": lambda: Model(looping),
    HERE + "transposed is another view of the memory of the parameter fc.weight": view_of_weight,
    "NumPy's random numbers": lambda: Model(lambda m, x: m.fc(x).sum() * random.random()),
    "carries calls from one call to the next": lambda: Model(counting, calls=0),
    "carries state from one call to the next": lambda: Model(starting_late, state=None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_be_lost_is_refused(message, tmp_path):
    with pytest.raises(gradus.ExportError, match=message):
        gradus.export(REFUSED[message](), torch.randn(3, 4), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_files_are_replaced_whole_and_others_stay(tmp_path, monkeypatch):
    (tmp_path / "data").write_text("kept")
    gradus.export(tied(), torch.randn(3, 4), tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert sorted(before) == ["buffers.safetensors", "data", "graph.ir", "params.safetensors"]

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gradus.export(frozen(), torch.randn(3, 4), tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_gradus_train_takes_the_files(tmp_path):
    tool = Path(__file__).parents[2] / "build/bin/gradus-train"
    if not tool.exists():
        pytest.skip(f"there is no {tool}")
    model, x = MODELS["mode"](), torch.randn(10, 4)
    exported = gradus.export(model, x[:4], tmp_path)
    save_file({"x": x}, tmp_path / "data")
    options = ["--data=data", "--valid=all=data", "--shuffle=false", "--lr=0.05", "--save=trained"]
    subprocess.run(
        [tool, exported.graph, f"--params={exported.params}", f"--buffers={exported.buffers}", *options],
        cwd=tmp_path,
        check=True,
    )
    torch_losses(model, [(part,) for part in x.split(4)])
    assert_close(load_file(tmp_path / "trained"), dict(model.state_dict()))
