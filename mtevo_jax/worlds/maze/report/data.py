"""What a maze study's folder holds."""

from typing import Any, ClassVar

from mtevo_jax.report.data import TEST, ReportData
from mtevo_jax.study.parts import TASK, Scoring
from mtevo_jax.worlds.maze.drawing import draw_maze
from mtevo_jax.worlds.maze.settings import MazeRules


class MazeData(ReportData):
    introduction = (
        "A run's champion is the fittest network that its last stage ever scored, even where the "
        "evolver sought novelty. Nothing in a maze is random, so one episode gives its fitness."
    )
    scoring_method = (
        "A run's champion was the fittest network that its last stage ever scored (training)."
    )
    measures: ClassVar[dict[str, list[str]]] = {"training": ["train"]}
    shares_replicates = False

    def rules(self, condition: Any) -> MazeRules:
        return condition.world.last_rules(condition.common)

    def scoring(self, condition: Any, measure: str) -> Scoring:
        rules = condition.world.in_the_test if measure == TEST else self.rules(condition)
        arena = {"rules": rules.rules, "steps": rules.steps, "no_hit": rules.no_hit}
        return {TASK: rules.maze.label} | {f"arena.{key}": one for key, one in arena.items()}

    def descriptor_aspect(self, condition: Any) -> float:
        return self.rules(condition).maze.aspect

    def draw_over_descriptors(self, axes: Any, condition: Any) -> None:
        draw_maze(axes, self.rules(condition).maze)
