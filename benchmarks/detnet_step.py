"""Time a training step of DetNet beside the same network in plain eager PyTorch.

    python benchmarks/detnet_step.py [shared] [lecture]

It uses a GPU if there is one, and otherwise one core. Both sides draw their batch on the device,
find the gradient and take a step of Adam. The plain side is the notebook's code as one would write
it in PyTorch: a full H, nn.Linear layers, a solve for zero forcing.
"""

import math
import sys
import time

import torch
from torch import nn

from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.spec import NAMED_LINKS

K, N = 30, 60
ROUNDS, ROUND_SECONDS = 3, 1.0


class PlainLayer(nn.Module):
    """One layer. With `width` 1 it is applied to each antenna alike, and with K to all at once."""

    def __init__(self, width):
        super().__init__()
        self.hidden = nn.Linear(5 * width, 8 * width)
        self.estimate = nn.Linear(8 * width, width)
        self.state = nn.Linear(8 * width, 2 * width)
        self.t = nn.Parameter(torch.ones(()))

    def forward(self, gram, matched, x, v):
        echo = (x.view(-1, 1, K) @ gram).view_as(x)
        z = torch.relu(self.hidden(torch.cat([matched, v, x, echo], 1)))
        a, t = self.estimate(z), self.t
        return -1 + (torch.relu(a + t) - torch.relu(a - t)) / t.abs(), self.state(z)


def plain_stepper(spec, device):
    width, size = 1 if spec.architecture.tied else K, spec.hyperparameters.batch
    layers = nn.ModuleList(PlainLayer(width) for _ in range(spec.architecture.layers)).to(device)
    if sum(each.numel() for each in layers.parameters()) != spec.architecture.parameters:
        raise SystemExit("The two networks differ in size.")
    optimizer = torch.optim.Adam(layers.parameters())

    def step():
        h = torch.randn(size, N, K, device=device) / math.sqrt(N)
        sent = torch.randint(2, (size, K), device=device) * 2.0 - 1
        snr = 10 ** (0.7 + 0.6 * torch.rand(size, device=device))
        variance = h.square().sum((1, 2)) / (K * snr)
        noise = variance.sqrt()[:, None, None] * torch.randn(size, 1, N, device=device)
        gram, matched = h.mT @ h, ((sent[:, None] @ h.mT + noise) @ h)[:, 0]
        normalizer = variance
        if spec.hyperparameters.normalizer == "zf":
            normalizer = (sent - torch.linalg.solve(gram, matched)).square().mean(1)
        matched = matched.view(-1, width)
        x, v, loss = torch.zeros_like(matched), matched.new_zeros(len(matched), 2 * width), 0
        for k, layer in enumerate(layers, 1):
            x, v = layer(gram, matched, x, v)
            loss += math.log(k) * ((sent - x.view(-1, K)).square().mean(1) / normalizer).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def our_stepper(spec, device):
    trainer = Trainer(spec, device=device)
    return lambda: trainer.update(trainer.next_gradient()[:-1])


def seconds_each(step, wait):
    wait()
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < ROUND_SECONDS:
        step()
        steps += 1
    wait()
    return (time.perf_counter() - started) / steps


def main(presets):
    gpu = torch.cuda.is_available()
    device, wait = ("cuda", torch.cuda.synchronize) if gpu else ("cpu", lambda: None)
    torch.set_num_threads(1)
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if gpu else 'one CPU core'}")
    print("preset   plain ms   ours ms  ratio  our first step s")
    for preset in presets:
        spec = TrainingSpec.of(f"detnet-{preset}", NAMED_LINKS["detnet"])
        steppers = plain_stepper(spec, device), our_stepper(spec, device)
        steppers[0]()
        first = seconds_of_one(steppers[1], wait)
        rounds = [[seconds_each(step, wait) for step in steppers] for _ in range(ROUNDS)]
        plain, ours = (min(times) * 1e3 for times in zip(*rounds, strict=True))
        print(f"{preset:8} {plain:8.1f} {ours:9.1f} {plain / ours:6.1f} {first:17.2f}", flush=True)


def seconds_of_one(step, wait):
    started = time.perf_counter()
    step()
    wait()
    return time.perf_counter() - started


if __name__ == "__main__":
    main(sys.argv[1:] or ["shared", "lecture"])
