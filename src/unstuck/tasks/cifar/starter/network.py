"""A small convnet that trains with its weights already rounded, and how it is packed.

artifact/predict.py reads what `pack` writes. It has no comments, as each of its bytes counts.
"""

import json

import torch
from torch import nn
from torch.nn import functional as F


class Layer(nn.Module):
    """A convolution with whole-number weights, then a scale and a bias for each channel."""

    def __init__(self, inputs, outputs, kernel, bits, stride=1, groups=1, pool=False):
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(outputs, inputs // groups, kernel, kernel))
        self.norm = nn.BatchNorm2d(outputs)
        self.top = 2 ** (bits - 1) - 1
        self.stride, self.groups, self.pool = stride, groups, pool

    def steps(self):
        """The weights, from -top to top. The gradient passes straight through the rounding."""
        spread = self.weight.detach().square().mean().sqrt()
        exact = (self.weight / spread * max(1, self.top / 3)).clamp(-self.top, self.top)
        return exact + (exact.round() - exact).detach()

    def forward(self, x):
        padding = (self.weight.shape[-1] - 1) // 2
        x = self.norm(
            F.conv2d(x, self.steps() / self.top, None, self.stride, padding, 1, self.groups)
        )
        return F.max_pool2d(x, 2) if self.pool else x

    @torch.no_grad()
    def packed(self):
        """A byte a weight, which gzip shrinks to about its entropy. The norm is folded in."""
        norm = self.norm
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        affine = torch.stack([scale / self.top, norm.bias - scale * norm.running_mean]).half()
        steps = self.steps().round().to(torch.int8)
        return steps.cpu().numpy().tobytes() + affine.cpu().numpy().tobytes()


class Network(nn.Module):
    def __init__(self, architecture, width, depth, bits):
        super().__init__()
        layers = [Layer(3, width, 4, bits, stride=2, pool=True)]
        for index in range(depth):
            inputs, outputs = len(layers[-1].weight), width * 2 if index else width * 3 // 2
            pool = index == 1 and depth > 2
            if architecture == "plain":
                layers.append(Layer(inputs, outputs, 3, bits, pool=pool))
            elif architecture == "grouped":
                layers.append(Layer(inputs, outputs, 3, bits, groups=2, pool=pool))
            elif architecture == "separable":
                layers.append(Layer(inputs, inputs, 3, bits, groups=inputs))
                layers.append(Layer(inputs, outputs, 1, bits, pool=pool))
            else:
                raise ValueError("The architecture must be plain, grouped or separable.")
        layers.append(Layer(len(layers[-1].weight), 10, 1, bits))
        nn.init.constant_(layers[-1].norm.weight, 3)  # averaging over the image shrinks the logits
        self.layers = nn.ModuleList(layers)

    def forward(self, images):
        x = images.permute(0, 3, 1, 2) / 64 - 2
        for layer in self.layers[:-1]:
            x = layer(x).relu()
        return self.layers[-1](x).mean((2, 3))

    def pack(self):
        shapes = [[*layer.weight.shape, layer.stride, int(layer.pool)] for layer in self.layers]
        header = json.dumps(shapes, separators=(",", ":")) + "\n"
        return header.encode() + b"".join(layer.packed() for layer in self.layers)
