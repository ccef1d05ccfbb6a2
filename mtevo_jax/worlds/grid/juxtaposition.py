"""Join two networks at the motors (Remark 1 of Nicolay et al.)."""

import numpy as np

from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MOTORS, SENSES

SENSES_OF = {"climb": HEIGHT_SENSES, "avoid": DANGER_SENSES}  # of each task's network


def juxtapose(first: Network, second: Network) -> Network:
    """Both networks run on unchanged, as hidden neurons, and four new motors add their drives.

    A motor has the links of both outputs that it stands for, and the sum of their cut-offs. So it
    does what they do when they agree, and follows the wider margin when they differ. Feeding it
    from the two outputs instead would make the robot react a step late.
    """
    senses, sizes = len(SENSES), [len(first.thresholds), len(second.thresholds)]
    neurons = sum(sizes) + MOTORS
    weights = np.zeros((neurons, senses + neurons), int)
    cut_offs = np.zeros(MOTORS)
    for network, offset, size in zip((first, second), (0, sizes[0]), sizes, strict=True):
        own, placed = np.array(network.weights), weights[offset : offset + size]
        placed[:, :senses] = own[:, :senses]
        placed[:, senses + offset : senses + offset + size] = own[:, senses:]
        if (weights[-MOTORS:] * placed[-MOTORS:]).any():
            raise ValueError("both networks link the same sense to the same motor")
        weights[-MOTORS:] += placed[-MOTORS:]
        cut_offs += (np.array(network.thresholds) * np.abs(own).sum(axis=1))[-MOTORS:]

    motor_thresholds = cut_offs / np.maximum(np.abs(weights[-MOTORS:]).sum(axis=1), 1)
    return Network(
        kind="threshold",
        weights=weights.tolist(),
        thresholds=[*first.thresholds, *second.thresholds, *motor_thresholds.tolist()],
        updates_per_step=first.updates_per_step,
        task_weights=first.task_weights,
    )
