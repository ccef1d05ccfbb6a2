"""Export each champion of `mtevo run locomotion` as Python, and run it in Gymnasium itself.

python experiments/transfer.py results/locomotion > experiments/further/locomotion.csv
"""

import runpy
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

import mtevo_jax as mt

EPISODES = 50


def returns_in_gymnasium(network: mt.LoadedNetwork) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        network.export(path := Path(folder, "robot.py"))
        robot = runpy.run_path(str(path))["Robot"]()
    env, returns = gymnasium.make(network.rules["model"]), []
    for seed in range(EPISODES):
        robot.reset()
        (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
        while not is_over:
            observation, reward, has_fallen, is_late, _ = env.step(
                np.array(robot.step(observation))
            )
            total, is_over = total + reward, has_fallen or is_late
        returns.append(total)
    return returns


def main() -> None:
    results = mt.load_results(sys.argv[1])
    runs = results.runs[["condition", "replicate", "validation"]].copy()
    champions = map(results.champion, runs.condition, runs.replicate)
    runs["gymnasium"] = [np.mean(returns_in_gymnasium(network)) for network in champions]
    print(runs.to_csv(index=False, float_format="%.1f"), end="")


if __name__ == "__main__":
    main()
