"""Trains a model in PyTorch and in Gradus, and compares the two."""

import copy
from collections.abc import Mapping

import gradus
import torch
from torch import nn

RATE = 0.05


class Model(nn.Module):
    """`body(self, x)` is the forward pass, over `self.fc` and the members given."""

    def __init__(self, body, **members):
        super().__init__()
        self.fc, self.body = nn.Linear(4, 4), body
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.body(self, x)


def rows(*counts, width=4):
    return [(torch.randn(count, width),) for count in counts]


def call(function, batch):
    return function(**batch) if isinstance(batch, Mapping) else function(*batch)


def loss_of(model, batch, loss=None):
    result = loss(model(*batch[:-1]), batch[-1]) if loss else call(model, batch)
    return result["loss"] if isinstance(result, Mapping) else result[0] if isinstance(result, tuple) else result


def torch_losses(model, batches, loss=None, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), RATE)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        value = loss_of(model, batch, loss)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return losses


def assert_close(found, wanted, tolerance=1e-4):
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance / 10)


def assert_export_follows(model, batches, path, loss=None, tolerance=1e-4, reference=None, **options):
    """The exported files train, and then evaluate, as the model does. Exporting leaves the model as it was."""
    exported = gradus.export(model, batches[0], path, loss=loss, **options)
    model = reference or model
    with gradus.Trainer(exported, lr=RATE, threads=1) as trainer:
        found = [call(trainer.step, batch) for batch in batches]
        assert_close(found, torch_losses(model, batches, loss), tolerance)
        for name, tensor in model.state_dict().items():
            assert_close(torch.from_numpy(trainer.read(name)).to(tensor.dtype), tensor, 10 * tolerance)
        assert_close(call(trainer.evaluate, batches[0]), loss_of(model.eval(), batches[0], loss).item(), tolerance)
    return exported


def assert_trainer_follows(model, batches, loss=None, tolerance=1e-4):
    reference = copy.deepcopy(model)
    with gradus.Trainer(model, lr=RATE, loss=loss, threads=1) as trainer:
        found = [call(trainer.step, batch) for batch in batches]
        assert_close(found, torch_losses(reference, batches, loss), tolerance)
        assert_close(model.state_dict(), reference.state_dict(), 10 * tolerance)
