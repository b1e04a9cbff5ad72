"""A tiny learning task. Run as a script, it trains and writes the weights, in one process or several."""

import os
import signal
import sys

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from phaseline.core.settings.optimizer import OptimizerSettings
from phaseline.training import loop
from phaseline.training.losses import compute_focal_loss


def create_toy_network(dropout=0.2):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 8, 2), nn.Flatten(), nn.ReLU(), nn.Dropout(dropout), nn.Linear(8, 2))
    return network.to(memory_format=torch.channels_last)


class ToyTask:
    def __init__(self, steps_per_epoch=4, scores=None, before_epoch=None):
        self.steps_per_epoch, self.scores, self.before_epoch = steps_per_epoch, scores, before_epoch
        self.inputs = torch.from_numpy(np.random.default_rng(0).normal(size=(64, 2, 2, 2))).float()
        self.classes = (self.inputs[:, 0].sum((1, 2)) > 0).long()
        self.epochs, self.weight_history = [], []

    def iterate_batches(self, epoch, rng, shard):
        if self.before_epoch:
            self.before_epoch(epoch)
        self.epochs.append(epoch)
        batch_indices = rng.permutation(64).reshape(self.steps_per_epoch, -1)
        return [
            (self.inputs[rows], self.classes[rows])
            for rows in batch_indices[loop.shard_indices(self.steps_per_epoch, shard)]
        ]

    def compute_loss(self, network, batch):
        return compute_focal_loss(network(batch[0]), batch[1])

    def validate(self, network, device):
        self.weight_history.append(network[-1].weight.clone())
        if self.scores is not None:
            return self.scores[self.epochs[-1]]
        return (network(self.inputs).argmax(1) == self.classes).float().mean().item()


OPTIMIZER_SETTINGS = OptimizerSettings(lr=0.03, epochs=8, decay="cosine", keep="last")

if __name__ == "__main__":
    output_directory, kill_epoch = sys.argv[1], int(sys.argv[2])
    loop.CHECKPOINT_INTERVAL = 0
    network = create_toy_network(dropout=0)
    task = ToyTask(before_epoch=lambda epoch: epoch == kill_epoch and os.kill(os.getpid(), signal.SIGKILL))
    loop.train_network(network, task, OPTIMIZER_SETTINGS, key="toy", title="Toy")
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    save_file(weights, f"{output_directory}/{os.environ.get('RANK', 0)}.safetensors")
