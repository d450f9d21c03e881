"""Trains one Transformer encoder in Paddle and in torch, with dropout on and random batches.

The task is to predict, at each position of a random sequence, the token before it.
"""

import argparse
from pathlib import Path

import paddle
import torch

import torch_paddle

SEED, STEPS, BATCH = 2026, 100, 16
VOCABULARY, LENGTH, WIDTH, HEADS, HIDDEN, LAYERS = 12, 10, 32, 4, 64, 2
DROPOUT, LEARNING_RATE = 0.1, 3e-3
REPLAYED, PLAIN = "torch with replay", "torch without"


class PaddleModel(paddle.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = paddle.nn.Embedding(VOCABULARY, WIDTH)
        self.positions = paddle.nn.Embedding(LENGTH, WIDTH)
        self.layers = paddle.nn.LayerList(
            paddle.nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, DROPOUT, "gelu")
            for _ in range(LAYERS)
        )
        self.head = paddle.nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        x = self.tokens(tokens) + self.positions.weight
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


class TorchModel(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.positions = torch.nn.Embedding(LENGTH, WIDTH)
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(
                WIDTH, HEADS, HIDDEN, DROPOUT, "gelu", batch_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = torch.nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.tokens(tokens) + self.positions.weight
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def port(source: PaddleModel) -> TorchModel:
    """Paddle stores a linear layer's weight transposed, and attention's projections apart."""
    linear = {n for n, layer in source.named_sublayers() if isinstance(layer, paddle.nn.Linear)}
    state = {}
    for name, value in source.state_dict().items():
        tensor = torch.tensor(value.numpy())
        state[name] = tensor.t() if name.rpartition(".")[0] in linear else tensor
    for attention in (f"layers.{i}.self_attn" for i in range(LAYERS)):
        for kind in ("weight", "bias"):
            parts = [state.pop(f"{attention}.{part}_proj.{kind}") for part in "qkv"]
            state[f"{attention}.in_proj_{kind}"] = torch.cat(parts)
    model = TorchModel()
    model.load_state_dict(state)
    return model


def train_in_paddle(model: PaddleModel) -> list[float]:
    optimizer = paddle.optimizer.Adam(LEARNING_RATE, parameters=model.parameters())
    losses = []
    for _ in range(STEPS):
        tokens = paddle.randint(0, VOCABULARY, [BATCH, LENGTH])
        loss = paddle.nn.functional.cross_entropy(model(tokens), tokens.roll(1, 1))
        optimizer.clear_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def train_in_torch(model: TorchModel) -> list[float]:
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    losses = []
    for _ in range(STEPS):
        tokens = torch.randint(0, VOCABULARY, [BATCH, LENGTH])
        loss = torch.nn.functional.cross_entropy(model(tokens).mT, tokens.roll(1, 1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def train_all() -> dict[str, list[float]]:
    paddle.set_device("cpu")
    paddle.seed(0)
    original = PaddleModel()
    replayed, plain = port(original), port(original)

    paddle.seed(SEED)
    losses = {"Paddle": train_in_paddle(original)}
    with torch_paddle.replay(SEED):
        losses[REPLAYED] = train_in_torch(replayed)
    torch.manual_seed(SEED)
    losses[PLAIN] = train_in_torch(plain)
    return losses


def gaps(losses: dict[str, list[float]], name: str) -> list[float]:
    return [abs(a - b) for a, b in zip(losses[name], losses["Paddle"], strict=True)]


def largest_gaps(losses: dict[str, list[float]]) -> dict[str, float]:
    return {name: max(gaps(losses, name)) for name in (REPLAYED, PLAIN)}


def plot(losses: dict[str, list[float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
    left.plot(losses["Paddle"], color="0.75", linewidth=5, label="Paddle")
    for name, color in [(REPLAYED, "C0"), (PLAIN, "C1")]:
        left.plot(losses[name], color=color, linewidth=1, label=name)
        right.semilogy([max(gap, 1e-8) for gap in gaps(losses, name)], ".", color=color)
    left.set(xlabel="step", ylabel="loss")
    right.set(xlabel="step", ylabel="distance from Paddle's loss")
    left.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="where to save a plot of the losses")
    path = parser.parse_args().plot
    losses = train_all()
    for name, gap in largest_gaps(losses).items():
        print(f"{name}: the loss is at most {gap:.1e} from Paddle's over {STEPS} steps")
    if path:
        plot(losses, path)


if __name__ == "__main__":
    main()
