"""A third task, eating, and whether it should be learnt first, last or with the other two."""

import mtevo_jax as mt


def scatter_food(maps, rng, share=0.15):
    return {"food": (rng.random(maps["danger"].shape) < share) & ~maps["danger"]}


def smell(maps):
    """Eight senses: food in each neighbouring cell."""
    return mt.around(maps["food"])[[0, 1, 2, 3, 5, 6, 7, 8]]


def eaten(path):
    """The share of steps that end on food which is still there."""
    return (path["food"] * path["new"])[1:].mean()


study = {
    "name": "third-task",
    "replicates": 10,
    "generations": 1000,
    "tasks": {"eat": mt.GridTask(score=eaten, senses=smell, maps=scatter_food)},
    "mixes": {"all": {"both": 2, "eat": 1}},
    "conditions": [
        {"name": "together", "stages": ["all", "all"]},
        {"name": "eat-first", "stages": ["eat", "all"]},
        {"name": "eat-last", "stages": ["both", "all"]},
    ],
}

results = mt.run_study(study)
print(results.runs.groupby("condition")[["train", "train_eat", "validation_3"]].mean())
print(results.path / "report.html")
