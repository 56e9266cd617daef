"""Time a training step of OAMP-Net2, MMNet and GEPNet beside the same networks in plain PyTorch.

    python -m benchmarks.network_step [NETWORK...]

Both sides draw a batch, find the gradient and take a step of Adam, on one core and in turns. The
plain side is the transcription of each paper that the tests use, with a full H. It runs in complex
arithmetic and in the real-valued model, and the quicker of the two is given. GEPNet has only
the real form. Neither side searches for hard vectors, and a last column has ours when it does.
"""

import sys
import time

import torch

from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.spec import Link
from tests.learning import plain_gepnet, plain_unfolded

LINKS = Link(32, 64, "16qam"), Link(16, 32, "16qam"), Link(8, 8, "16qam")
ROUNDS, ROUND_SECONDS = 3, 0.3


def plain_stepper(spec, is_complex):
    link, size, network = spec.link, spec.hyperparameters.batch, spec.untrained()
    is_gepnet, optimizer = spec.network == "gepnet", torch.optim.Adam(network.parameters())
    plain = getattr(plain_gepnet if is_gepnet else plain_unfolded, spec.network)
    levels = torch.tensor(link.constellation.levels, dtype=torch.float32)
    points = (levels[:, None] + 1j * levels).flatten()

    def step():
        h = torch.randn(size, link.rx, link.tx, dtype=points.dtype) / link.rx**0.5
        x = points[torch.randint(len(points), (size, link.tx, 1))]
        noise = 2 * link.noise_at_0_db / 10 ** (torch.empty(size, 1, 1).uniform_(*spec.snr_db) / 10)
        y = h @ x + noise.sqrt() * torch.randn(size, link.rx, 1, dtype=points.dtype)
        if is_complex:
            estimates = plain(network, y, h, noise, points)
        else:
            x, y, left, right = (torch.cat([a.real, a.imag], 1) for a in (x, y, h, 1j * h))
            estimates = plain(network, y, torch.cat([left, right], 2), noise / 2, levels)
        optimizer.zero_grad()
        if is_gepnet:
            plain_gepnet.loss(estimates, x, levels).backward()
        else:
            (plain_unfolded.squared_norm(estimates[-1] - x) / noise).mean().backward()
        optimizer.step()

    return step


def our_stepper(spec):
    trainer = Trainer(spec)
    return lambda: trainer.update(trainer.next_gradient()[:-1])


def milliseconds(step):
    started, steps = time.process_time(), 0
    while (seconds := time.process_time() - started) < ROUND_SECONDS:
        step()
        steps += 1
    return 1e3 * seconds / steps


def main():
    torch.set_num_threads(1)
    print("| Network | Link | Plain, ms | Ours, ms | Ratio | With hard vectors, ms |")
    print("|---|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or ("oampnet2", "mmnet", "gepnet"):
        for link in LINKS:
            spec = TrainingSpec.of(name, link, hard=0)
            steppers = [our_stepper(spec), our_stepper(TrainingSpec.of(name, link, hard=0.75))]
            steppers += [plain_stepper(spec, form) for form in {False, name != "gepnet"}]
            rounds = [[milliseconds(step) for step in steppers] for _ in range(ROUNDS)]
            ours, with_hard, *plain = map(min, zip(*rounds, strict=True))
            figures = (f"{each:.1f}" for each in (min(plain), ours, min(plain) / ours, with_hard))
            print(f"| `{name}` | {link.tx}x{link.rx} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
