"""Train the network that plan.json describes, and pack it into artifact/weights.

architecture  plain, grouped or separable      schedule    linear, cosine or late
width         channels, a multiple of 4        rate        the peak learning rate
depth         blocks after the first layer     batch_size  images in a batch
bits          of a weight, from 2 to 8         samples     images shown in all, repeats included
augment       none, flip or shift (which flips too)
"""

import json
import math
from pathlib import Path

import torch
from network import Network
from torch.nn import functional as F

from unstuck.tasks.cifar.kit.packing import artifact_bytes
from unstuck.tasks.cifar.kit.training import training_set

HERE = Path(__file__).parent
SCHEDULES = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "late": lambda done: min(1, 4 * (1 - done)),
}
SHIFTS = {"none": 0, "flip": 0, "shift": 2}
WARM_UP = 0.05
WEIGHT_DECAY = 0.03


def batches(images, labels, plan):
    """Each epoch is a new order. A batch shares one flip and one shift, which is cheap."""
    size, shift = min(plan["batch_size"], len(images)), SHIFTS[plan["augment"]]
    while True:
        for chosen in torch.randperm(len(images)).split(size)[: len(images) // size]:
            batch = images[chosen]
            if plan["augment"] != "none" and torch.rand(()) < 0.5:
                batch = batch.flip(2)
            if shift:
                batch = batch.roll(torch.randint(-shift, shift + 1, (2,)).tolist(), (1, 2))
            yield batch, labels[chosen]


class AdamW:
    """Written out, because torch.optim takes longer to import than a small network to train."""

    def __init__(self, parameters):
        self.moments = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
        self.steps = 0

    @torch.no_grad()
    def step(self, rate):
        self.steps += 1
        unbiased = rate * math.sqrt(1 - 0.99**self.steps) / (1 - 0.9**self.steps)
        for parameter, mean, square in self.moments:
            mean.lerp_(parameter.grad, 0.1)
            square.lerp_(parameter.grad.square(), 0.01)
            if parameter.ndim > 1:
                parameter.mul_(1 - rate * WEIGHT_DECAY)
            parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-unbiased)
            parameter.grad = None


def train(plan, device):
    """For a number of batches and not of seconds, so on a CPU a plan always gives one result."""
    torch.manual_seed(0)
    images, labels = (torch.from_numpy(array).to(device) for array in training_set())
    network = Network(plan["architecture"], plan["width"], plan["depth"], plan["bits"]).to(device)
    optimiser, schedule = AdamW(network.parameters()), SCHEDULES[plan["schedule"]]
    total = math.ceil(plan["samples"] / plan["batch_size"])
    for index, (batch, truth) in zip(range(total), batches(images, labels, plan), strict=False):
        loss = F.cross_entropy(network(batch), truth.long())
        loss.backward()
        done = (index + 0.5) / total
        optimiser.step(plan["rate"] * min(done / WARM_UP, schedule(done)))
        if 5 * (index + 1) % total < 5:
            print(f"batch {index + 1:,} of {total:,}: loss {loss.item():.3f}", flush=True)
    return network


if __name__ == "__main__":
    plan = json.loads((HERE / "plan.json").read_text())
    network = train(plan, "cuda" if torch.cuda.is_available() else "cpu")
    (HERE / "artifact" / "weights").write_bytes(network.pack())
    print(f"artifact/ is {artifact_bytes(HERE / 'artifact') / 1024:.2f} KB")
