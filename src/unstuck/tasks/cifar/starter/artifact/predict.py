import json
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F


def predict(images):
    path = Path(__file__).with_name("weights")
    if not path.exists():
        return [0] * len(images)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = []
    with path.open("rb") as file:
        for *shape, stride, pool in json.loads(file.readline()):
            steps = np.fromfile(file, "i1", np.prod(shape)).reshape(shape)
            scale, bias = np.fromfile(file, "f2", 2 * shape[0]).reshape(2, -1).astype("f4")
            weight = torch.tensor(steps * scale[:, None, None, None], device=device)
            layers.append((weight, torch.tensor(bias, device=device), stride, pool))
    labels = []
    for x in torch.tensor(images, device=device).split(100):
        x = x.permute(0, 3, 1, 2) / 64 - 2
        for weight, bias, stride, pool in layers:
            _, inputs, kernel, _ = weight.shape
            y = F.conv2d(x, weight, bias, stride, (kernel - 1) // 2, 1, x.shape[1] // inputs)
            x = (F.max_pool2d(y, 2) if pool else y).relu()
        labels.append(y.mean((2, 3)).argmax(1))
    return torch.cat(labels)
