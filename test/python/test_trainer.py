"""`gradus.Trainer` in the place of a PyTorch training loop."""

import copy
import io
import re
import subprocess
from pathlib import Path

import gradus
import numpy as np
import pytest
import torch
from common import RATE, Model, assert_close, assert_trainer_follows, rows, torch_losses
from torch import nn
from torch.nn import functional as F


def square(m, x):
    return m.fc(x).square().mean()


def with_norm():
    return Model(lambda m, x: (m.norm(m.fc(x)) * x).mean() * m.scale, norm=nn.BatchNorm1d(4), scale=1.0)


class Pair:
    """A model in Gradus's hands, and its twin in PyTorch's."""

    def __init__(self, model, make_optimizer=lambda model: torch.optim.SGD(model.parameters(), RATE, 0.9)):
        self.model, self.twin = self.models = model, copy.deepcopy(model)
        self.optimizers = [make_optimizer(model) for model in self.models]
        self.trainer = gradus.Trainer(model, self.optimizers[0], threads=1)

    def train(self, *counts):
        for batch in rows(*counts):
            assert_close([self.trainer.step(*batch)], torch_losses(self.twin, [batch], optimizer=self.optimizers[1]))

    def assert_same_state(self):
        assert_close(self.model.state_dict(), self.twin.state_dict())


def reloaded(thing):
    file = io.BytesIO()
    torch.save(thing, file)
    return torch.load(io.BytesIO(file.getvalue()))


X = torch.linspace(-1, 1, 12).view(3, 4)
LOOKS = {
    "call": lambda model: model(X),
    "inference": lambda model: torch.inference_mode()(model)(X),
    "state_dict": lambda model: model.state_dict(),
    "attribute": lambda model: model.fc.weight[0].tolist(),
    "in a list": lambda model: torch.cat([model.fc.bias, model.fc.bias]),
    "data": lambda model: model.fc.weight.data,
    "numpy": lambda model: model.fc.weight.detach().numpy(),
    "repr": lambda model: float(re.findall(r"-?\d\.\d+", repr(model.fc.bias))[0]),
    "deepcopy": lambda model: copy.deepcopy(model).fc.weight,
    "pickle": lambda model: reloaded(model.fc.weight),
    "double": lambda model: model.double().fc.weight,
    "export": lambda model: torch.export.export(model, (X,)).module()(X),
    "compile": lambda model: torch.compile(model, backend="eager")(X),
}


@pytest.mark.parametrize("look", LOOKS)
def test_the_module_never_shows_stale_weights(look):
    pair = Pair(Model(square))
    pair.train(3, 3)
    assert type(pair.model.fc.weight) is not nn.Parameter, "a step copies no weights"
    found = LOOKS[look](pair.model)
    assert_close(found, LOOKS[look](pair.twin), 2e-3 if look == "repr" else 1e-4)


def test_aliases_that_the_user_holds_follow_and_can_be_written():
    pair = Pair(with_norm())
    held = [model.state_dict() for model in pair.models]
    pair.train(3, 3)
    assert_close(*held)
    for state in held:
        state["fc.weight"].mul_(0.5)
    pair.train(3)
    assert_close(*held)


def test_the_weights_outlive_the_trainer():
    pair = Pair(with_norm())
    pair.train(3, 3)
    del pair.trainer
    assert type(pair.model.fc.weight) is nn.Parameter
    pair.assert_same_state()


def replace_buffer(model):
    model.norm.running_mean = torch.ones(4)


EDITS = {
    "load_state_dict": lambda model: model.load_state_dict({"fc.bias": torch.ones(4)}, strict=False),
    "data": lambda model: model.fc.weight.data.clamp_(-0.1, 0.1),
    "new data": lambda model: setattr(model.fc.weight, "data", torch.eye(4)),
    "buffer": replace_buffer,
    "a call in training mode": lambda model: model(X),
    "number": lambda model: setattr(model, "scale", 3.0),
    "mode": lambda model: model.norm.eval(),
    "freeze": lambda model: model.fc.requires_grad_(False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_changes_to_the_module_reach_the_next_step(edit):
    pair = Pair(with_norm())
    pair.train(3, 3)
    for model in pair.models:
        EDITS[edit](model)
    pair.train(3, 3)
    pair.assert_same_state()


def test_unfrozen_parameters_start_their_own_moments():
    model = Model(lambda m, x: m.head(m.fc(x)).square().mean(), head=nn.Linear(4, 2))
    model.fc.requires_grad_(False)
    pair = Pair(model, lambda model: torch.optim.Adam(model.parameters(), 0.01))
    pair.train(3, 3)
    for model in pair.models:
        model.requires_grad_(True)
    pair.train(3, 3, 3)
    pair.assert_same_state()


def test_a_replaced_layer_is_refused():
    pair = Pair(Model(square))
    pair.train(3)
    pair.model.fc = nn.Linear(4, 2)
    with pytest.raises(gradus.Error, match="make a new Trainer"):
        pair.train(3)


def test_evaluation_in_either_mode_changes_nothing():
    pair = Pair(with_norm())
    for count in 2, 1:
        [(x,)] = rows(count)
        for model in pair.models:
            model.eval()
        assert_close(pair.trainer.evaluate(x), pair.twin(x).item())
        assert_close(pair.trainer.forward(x), [pair.twin(x)])
        for model in pair.models:
            model.train()
        pair.train(3, 5)
    pair.assert_same_state()


def test_two_trainers_take_turns():
    model, batches = Model(square), rows(3, 3, 3, 3)
    wanted = torch_losses(copy.deepcopy(model), batches)
    trainers = [gradus.Trainer(model, lr=RATE) for _ in range(2)]
    assert_close([trainers[index % 2].step(*batch) for index, batch in enumerate(batches)], wanted)


def test_sizes_that_the_model_fixes_are_traced_as_they_come():
    model = Model(lambda m, x: sum(m.fc(x[row]).square().mean() for row in range(x.size(0))))
    assert_trainer_follows(model, rows(2, 3, 1, 2))


def test_other_arguments_are_traced_as_they_come():
    class Scaled(nn.Linear):
        def forward(self, batch, scale):
            return super().forward(batch["x"]).square().mean() * scale

    assert_trainer_follows(Scaled(4, 2), [{"batch": {"x": X}, "scale": scale} for scale in (1, 1, 0.5, 1)])


def test_a_torch_optimizer_with_groups_and_a_scheduler():
    def make_optimizer(model):
        groups = [{"params": [model.fc.weight]}, {"params": [model.fc.bias], "lr": 0.03, "weight_decay": 0}]
        return torch.optim.AdamW(groups, 0.01, betas=(0.8, 0.9), weight_decay=0.5)

    pair = Pair(Model(square, unlisted=nn.Linear(4, 4)), make_optimizer)
    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: t / 3) for optimizer in pair.optimizers]
    for _ in range(5):
        pair.train(4)
        for scheduler in schedulers:
            scheduler.step()
    pair.assert_same_state()


def test_optimizers_that_gradus_lacks_are_refused():
    model = Model(square)
    for optimizer in torch.optim.RMSprop(model.parameters()), torch.optim.Adam(model.parameters(), amsgrad=True):
        with pytest.raises(gradus.Error, match="RMSprop|amsgrad"):
            gradus.Trainer(model, optimizer)
    with pytest.raises(gradus.Error, match="learning-rate"):
        gradus.Trainer(model, learning_rate=0.1)


def test_a_checkpoint_resumes_bit_for_bit(tmp_path):
    def start():
        model = Model(lambda m, x: F.dropout(m.fc(x), training=m.training).square().mean())
        return model, gradus.Trainer(model, "adam", lr=0.01, lr_schedule="cosine", steps=6)

    (model, trainer), batches = start(), rows(4, 1, 4, 4, 4, 4)
    for batch in batches[:3]:
        trainer.step(*batch)
    trainer.checkpoint(tmp_path)
    other, resumed = start()
    resumed.resume(tmp_path)
    assert resumed.steps == 3 and torch.equal(other.fc.weight, model.fc.weight)
    assert [resumed.step(*batch) for batch in batches[3:]] == [trainer.step(*batch) for batch in batches[3:]]


def test_bfloat16_weights():
    model, x = Model(square).bfloat16(), X.bfloat16()
    before, trainer = model(x).item(), gradus.Trainer(model, lr=0.5)
    assert_close(trainer.step(x), before, 2e-2)
    assert model(x).item() < 0.9 * before and torch.equal(trainer.read("fc.bias"), model.fc.bias)


def unaligned(x):
    array = np.zeros(x.numel() * 4 + 1, np.uint8)[1:].view(np.float32).reshape(x.shape)
    array[:] = x.numpy()
    return array


ARRAYS = {
    "numpy": lambda x: x.numpy(),
    "float64": lambda x: x.double().numpy(),
    "read-only": lambda x: np.frombuffer(x.numpy().tobytes(), np.float32).reshape(x.shape),
    "Fortran": lambda x: np.asfortranarray(x.numpy()),
    "reversed": lambda x: x.flip(0).numpy()[::-1],
    "unaligned": unaligned,
    "transposed": lambda x: x.T.contiguous().T,
    "offset": lambda x: torch.cat([x + 1, x])[3:],
    "negated": lambda x: torch._neg_view(-x),
    "with a gradient": lambda x: x.clone().requires_grad_(),
}


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    model = Model(lambda m, x: m.fc(x.cumsum(0)).square().mean())
    exported = gradus.export(model, X, tmp_path_factory.mktemp("graph"))
    return model(X).item(), gradus.Trainer(model), gradus.Trainer(exported)


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_of_any_layout(kind, trainers):
    for trainer in trainers[1:]:
        assert_close(trainer.evaluate(ARRAYS[kind](X)), trainers[0])


@pytest.mark.parametrize(
    "x",
    [
        X.numpy().astype(">f4"),
        X.numpy().astype(np.uint16),
        X.cfloat(),
        X.long(),
        X.tolist(),
        None,
        X[:, :3],
        X.to_sparse(),
    ],
)
def test_other_batches_are_refused_and_change_nothing(x, trainers):
    for trainer in trainers[1:]:
        with pytest.raises((TypeError, gradus.Error)):
            trainer.step(x)
        assert_close(trainer.evaluate(X), trainers[0])


def test_an_error_in_a_step_names_the_users_line():
    trainer = gradus.Trainer(Model(lambda m, x: m.table(x).mean(), table=nn.Embedding(3, 2)))
    with pytest.raises(gradus.Error, match=r"test_trainer.py:\d+: .*3"):
        trainer.step(torch.tensor([0, 3]))


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial-pytorch.md"])
def test_the_tutorial(page, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.syspath_prepend(root / "test/manual/Inputs")
    from from_docs import blocks

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(root / "build/bin"), prepend=":")
    Path("build").symlink_to(root / "build")
    scope = {"__name__": "tutorial"}
    for block in blocks(root / page):
        if block.language == "python":
            exec(block.code, scope)
        elif block.language == "sh" and "gradus-train" in block.code:
            subprocess.run(block.code, shell=True, check=True)
    assert scope["final_loss"] < 0.2 and list(tmp_path.rglob("trained.safetensors"))
    assert page == "README.md" or scope["accuracy"] > 0.9
