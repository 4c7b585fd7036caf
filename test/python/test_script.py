"""TorchScript archives and modules."""

import zipfile

import gradus
import pytest
import torch
from common import RATE, assert_close, assert_export_follows, call, rows, torch_losses
from torch import Tensor, nn
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.frozen = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4).requires_grad_(False)
        self.second.weight = self.first.weight
        self.rnn, self.norm = nn.GRU(4, 4), nn.BatchNorm1d(4)
        self.mask, self.scale, self.order = torch.rand(4), 0.123456789, [1, 0]
        self.register_buffer("average", torch.ones(4))

    def forward(self, x: Tensor, shift: Tensor | None = None, power: int = 2):
        h = self.frozen(self.second(torch.jit.wait(torch.jit.fork(self.first, x)))) * self.mask
        with torch.no_grad():
            target = h.sin()
            self.average = self.average / 2 + h.mean(0)
        if shift is not None or bool(x.sum() > 0):
            h = h.permute(self.order).t() + self.average
        return (self.norm(self.rnn(h)[0]) * self.scale - target).pow(power).mean()


class Traced(nn.Linear):
    def __init__(self):
        super().__init__(4, 300)
        self.table = torch.randn(300)

    def forward(self, x):
        return (super().forward(x) * self.table * 0.123456789).square().mean()


def saved(module, tmp_path):
    torch.jit.save(module, tmp_path / "model.pt")
    return tmp_path / "model.pt"


def test_a_scripted_archive(tmp_path):
    model = Scripted()
    assert_export_follows(saved(torch.jit.script(model), tmp_path), rows(3, 5, 2, 4), tmp_path, reference=model)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_traced_archive_needs_no_example(tmp_path):
    model, batches = Traced(), rows(3, 5, 1)
    exported = gradus.export(saved(torch.jit.trace(model, batches[0]), tmp_path), None, tmp_path)
    trainer = gradus.Trainer(exported, lr=RATE)
    assert_close([call(trainer.step, batch) for batch in batches], torch_losses(model, batches), 1e-6)


def test_a_frozen_archive_keeps_its_constants(tmp_path):
    model, x = nn.Linear(4, 300).eval(), torch.randn(3, 4)
    exported = gradus.export(saved(torch.jit.freeze(torch.jit.script(model)), tmp_path), x, tmp_path)
    assert_close(torch.from_numpy(gradus.Trainer(exported).forward(x)[0]), model(x))


def test_an_archive_with_a_loss_function(tmp_path):
    model, batches = nn.Linear(4, 3), [(torch.randn(count, 4), torch.randint(3, (count,))) for count in (4, 1, 6)]
    archive = saved(torch.jit.script(model), tmp_path)
    assert_export_follows(archive, batches, tmp_path, loss=F.cross_entropy, reference=model)


class Dividing(nn.Module):
    def forward(self, a, b):
        return torch.div(a, b), torch.full([1], 7)


@pytest.mark.parametrize(("version", "quotient", "fill"), [(3, [-3, 3], "float32"), (10, [-3.5, 3.5], "int64")])
def test_an_old_archive_keeps_its_meaning(version, quotient, fill, tmp_path):
    new = zipfile.ZipFile(saved(torch.jit.script(Dividing()), tmp_path))
    with new, zipfile.ZipFile(tmp_path / "old.pt", "w") as old:
        for name in new.namelist():
            old.writestr(name, f"{version}\n" if name.endswith("/version") else new.read(name))
    trainer = gradus.Trainer(gradus.export(tmp_path / "old.pt", None, tmp_path))
    found = trainer.forward(torch.tensor([-7, 7]), torch.tensor([2, 2]))
    assert (found[0].tolist(), found[1].dtype) == (quotient, fill)


def test_a_trainer_keeps_a_scripted_module_current():
    model, batches = Scripted(), rows(3, 4, 3)
    scripted = torch.jit.script(Scripted())
    scripted.load_state_dict(model.state_dict())
    scripted.mask = model.mask
    trainer = gradus.Trainer(scripted, lr=RATE)
    assert_close([call(trainer.step, batch) for batch in batches], torch_losses(model, batches))
    assert_close(scripted.eval()(*batches[0]), model.eval()(*batches[0]))


def test_other_files_are_refused(tmp_path):
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "weights.pt")
    with pytest.raises(gradus.ExportError, match="weights.pt is no archive of torch.jit.save"):
        gradus.export(tmp_path / "weights.pt", None, tmp_path / "out")
