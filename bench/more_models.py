"""The models of `more-workloads.json` that `torch_models.py` lacks. Each maps a batch to a scalar loss."""

from itertools import pairwise

import torch
import torch.nn.functional as F
import torch_models
from timing import RESNET50_BLOCKS, Spec
from torch import Tensor, nn
from torch_models import Block, Classifier

IMAGE_CLASSES = 1000
# Expansion, channels, blocks and the first block's stride: table 2 of the MobileNetV2 paper.
MOBILENET_STAGES = [
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
]  # fmt: skip


def conv_norm(before: int, after: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after))


class Sum(nn.Module):
    def __init__(self, main: nn.Module, skip: nn.Module) -> None:
        super().__init__()
        self.main, self.skip = main, skip

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.skip(x)


def image_head(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, IMAGE_CLASSES)]


def resnet18() -> list[nn.Module]:
    layers = [conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for before, after in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = 1 if before == after else 2
        main = nn.Sequential(conv_norm(before, after, 3, stride), nn.ReLU(inplace=True), conv_norm(after, after, 3))
        skip = nn.Identity() if stride == 1 else conv_norm(before, after, 1, stride)
        layers += [Sum(main, skip), nn.ReLU(inplace=True)]
    return layers + image_head(512)


def resnet50() -> list[nn.Module]:
    layers, before = [conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, stride in RESNET50_BLOCKS:
        narrow = [conv_norm(before, width, 1), nn.ReLU(inplace=True), conv_norm(width, width, 3, stride)]
        main = nn.Sequential(*narrow, nn.ReLU(inplace=True), conv_norm(width, 4 * width, 1))
        # Blocks that start as the identity keep rounding from moving the first losses.
        nn.init.zeros_(main[-1][1].weight)
        skip = nn.Identity() if before == 4 * width else conv_norm(before, 4 * width, 1, stride)
        layers += [Sum(main, skip), nn.ReLU(inplace=True)]
        before = 4 * width
    return layers + image_head(before)


def mobilenet_v2() -> list[nn.Module]:
    """Without the head's dropout, so that the contestants' losses can be compared."""
    layers, before = [conv_norm(3, 32, 3, 2), nn.ReLU6(inplace=True)], 32
    for expansion, after, blocks, first_stride in MOBILENET_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = before * expansion
            widen = [conv_norm(before, wide, 1), nn.ReLU6(inplace=True)] if expansion > 1 else []
            depthwise = conv_norm(wide, wide, 3, stride, groups=wide)
            main = nn.Sequential(*widen, depthwise, nn.ReLU6(inplace=True), conv_norm(wide, after, 1))
            layers.append(Sum(main, nn.Identity()) if stride == 1 and before == after else main)
            before = after
    return [*layers, conv_norm(before, 1280, 1), nn.ReLU6(inplace=True), *image_head(1280)]


class VisionTransformer(nn.Module):
    def __init__(self, s: Spec) -> None:
        super().__init__()
        width = s["width"]
        self.patches = nn.Conv2d(3, width, s["patch"], s["patch"])
        self.summary = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.position = nn.Parameter(0.02 * torch.randn((s["side"] // s["patch"]) ** 2 + 1, width))
        self.blocks = nn.Sequential(*(Block(width, s["heads"], causal=False) for _ in range(s["layers"])))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, IMAGE_CLASSES))

    def forward(self, x: Tensor) -> Tensor:
        tokens = torch.cat([self.summary.expand(x.size(0), -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.blocks(tokens + self.position)[:, 0])


class LlamaBlock(nn.Module):
    """RMSNorm, rotary embeddings, heads that share keys and values, and SwiGLU."""

    cos: Tensor
    sin: Tensor

    def __init__(self, s: Spec) -> None:
        super().__init__()
        width, self.size = s["width"], s["width"] // s["heads"]
        self.attention_norm, self.mlp_norm = (nn.RMSNorm(width, 1e-5) for _ in range(2))
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, s["key_heads"] * self.size, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, s["hidden"], bias=False) for _ in range(2))
        self.down = nn.Linear(s["hidden"], width, bias=False)
        angles = torch.outer(torch.arange(s["length"]), 10000 ** (-torch.arange(0, self.size, 2) / self.size))
        self.register_buffer("cos", angles.cos().repeat(1, 2))
        self.register_buffer("sin", angles.sin().repeat(1, 2))

    def rotate(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return (x * self.cos + torch.cat([-second, first], -1) * self.sin).type_as(x)

    def forward(self, x: Tensor) -> Tensor:
        h = self.attention_norm(x)
        q, k, v = (f(h).unflatten(2, (-1, self.size)).transpose(1, 2) for f in (self.query, self.key, self.value))
        mixed = F.scaled_dot_product_attention(self.rotate(q), self.rotate(k), v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        h = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Gru(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, layers, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0]


@torch.jit.script_if_tracing
def leaky_recurrence(inputs: Tensor, weight: Tensor) -> Tensor:
    """A trace keeps this as a `prim::Loop`."""
    state = torch.zeros_like(inputs[:, 0])
    for t in range(inputs.size(1)):
        state = 0.5 * state + torch.tanh(inputs[:, t] + F.linear(state, weight))
    return state


class ScriptedLoop(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.3 * width**-0.5 * torch.randn(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return leaky_recurrence(x, self.weight)


class GraphNetwork(nn.Module):
    """Classifies nodes by messages along edges. A row is one graph, and a batch is their disjoint union."""

    def __init__(self, s: Spec) -> None:
        super().__init__()
        width = s["width"]
        self.encode, self.decode = nn.Linear(s["features"], width), nn.Linear(width, 10)
        self.messages = nn.ModuleList(nn.Linear(width, width) for _ in range(s["layers"]))
        self.updates = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(s["layers"]))

    def forward(self, x: Tensor, edges: Tensor, y: Tensor) -> Tensor:
        edges = edges + x.size(1) * torch.arange(x.size(0)).view(-1, 1, 1)
        source, target = edges[:, 0].flatten(), edges[:, 1].flatten()
        h = self.encode(x.flatten(0, 1))
        degree = h.new_ones(h.size(0)).index_add(0, target, h.new_ones(target.size(0))).unsqueeze(1)
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = message(h).index_select(0, source)
            received = torch.zeros_like(h).scatter_add(0, target.unsqueeze(1).expand_as(sent), sent)
            h = h + F.relu(update(torch.cat([h, received / degree], 1)))
        return F.cross_entropy(self.decode(h), y.flatten())


class Policy(nn.Module):
    """An actor and a critic on one trunk, with an entropy bonus."""

    def __init__(self, s: Spec) -> None:
        super().__init__()
        width = s["width"]
        self.trunk = nn.Sequential(nn.Linear(s["features"], width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
        self.actor, self.critic = nn.Linear(width, s["actions"]), nn.Linear(width, 1)

    def forward(self, x: Tensor, action: Tensor, reward: Tensor) -> Tensor:
        h = self.trunk(x)
        log_chances, advantage = F.log_softmax(self.actor(h), 1), reward - self.critic(h)
        entropy = -(log_chances.exp() * log_chances).sum(1, keepdim=True)
        return (0.5 * advantage**2 - log_chances.gather(1, action) * advantage.detach() - 0.01 * entropy).mean()


def build(s: Spec, rows: int) -> tuple[nn.Module, dict[str, Tensor]]:
    """`torch_models.build` for the models of both modules."""
    torch.manual_seed(0)

    def on_images(*layers: nn.Module) -> tuple[nn.Module, dict[str, Tensor]]:
        images = torch.randn(rows, 3, s["side"], s["side"])
        return Classifier(*layers), {"x": images, "y": torch.randint(IMAGE_CLASSES, (rows,))}

    def on_tokens(*layers: nn.Module) -> tuple[nn.Module, dict[str, Tensor]]:
        model = Classifier(nn.Embedding(s["vocab"], s["width"]), *layers, nn.Linear(s["width"], s["vocab"], bias=False))
        return model, {k: torch.randint(s["vocab"], (rows, s["length"])) for k in "xy"}

    match s["model"]:
        case "resnet18":
            return on_images(*resnet18())
        case "resnet50":
            return on_images(*resnet50())
        case "gpt2":
            model, data = torch_models.build(s | {"model": "gpt"}, rows)
            tokens, head = model.net[0].token, model.net[-1]
            nn.init.normal_(tokens.weight, std=0.02)
            head.weight, head.bias = tokens.weight, None
            return model, data
        case "mobilenet":
            return on_images(*mobilenet_v2())
        case "vit":
            return on_images(VisionTransformer(s))
        case "llama":
            return on_tokens(*(LlamaBlock(s) for _ in range(s["layers"])), nn.RMSNorm(s["width"], 1e-5))
        case "gru":
            return on_tokens(Gru(s["width"], s["layers"]))
        case "loop":
            model = Classifier(
                nn.Linear(s["features"], s["width"]), ScriptedLoop(s["width"]), nn.Linear(s["width"], 10)
            )
            return model, {"x": torch.randn(rows, s["length"], s["features"]), "y": torch.randint(10, (rows,))}
        case "graph":
            x, edges = torch.randn(rows, s["nodes"], s["features"]), torch.randint(s["nodes"], (rows, 2, s["edges"]))
            return GraphNetwork(s), {"x": x, "edges": edges, "y": torch.randint(10, (rows, s["nodes"]))}
        case "policy":
            x, action = torch.randn(rows, s["features"]), torch.randint(s["actions"], (rows, 1))
            return Policy(s), {"x": x, "action": action, "reward": 1 + torch.rand(rows, 1)}
    return torch_models.build(s, rows)
