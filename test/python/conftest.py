import pytest
import torch

pytest.register_assert_rewrite("common")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
