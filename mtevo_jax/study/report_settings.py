"""What a study asks of its report. It changes no run, so it may change between commands."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.settings import Name

WIDTH = 7.0  # inches: the text width of a two-column paper
FONT_SIZE = 8.5
MIN_INCHES_PER_POINT = 0.32  # any narrower, and a panel has no room beside its labels
MAX_SHOWN = 12  # conditions in one figure, each with a colour of its own

Contrast = Annotated[list[Name], Field(min_length=2, max_length=2)]


class ReportSettings(Model):
    """`report` holds the study's questions, and the look of its figures. It changes no run."""

    control: Name | None = None
    """The condition that each of the others is tested against, in place of testing all pairs."""
    contrasts: list[Contrast] = Field(default=[])
    """The pairs to test, each as `["a", "b"]` for a minus b. A `control` adds its own to them."""
    primary: Annotated[str, AnyCase] | None = None
    """The measure that leads: `training`, `validation` or `test`; in foraging `best`, `retest` or
    `test`; or else `coverage`, `qd_score` or `solved`. The others are then marked as secondary."""
    margin: Annotated[Number, Field(gt=0)] | None = None
    """The largest difference in score that does not matter. Conditions that are shown to differ by
    less are called equivalent. With a `primary` of `coverage`, `qd_score` or `solved`, it is a
    difference in that."""
    champions: Annotated[Whole, Field(ge=1)] = 10
    """How many champions of each grid condition are analysed, from the first replicate on."""
    width: Annotated[Number, Field(ge=2, le=30)] = WIDTH
    """The width of every figure, in inches. One column of a paper is about 3.4."""
    font_size: Annotated[Number, Field(ge=5, le=30)] = FONT_SIZE
    """The size of the figures' text, in points."""
    show: Annotated[list[Name], Field(max_length=MAX_SHOWN)] = Field(default=[])
    """The conditions that the figures show and the analyses examine. By default that is all of up
    to 12, or else six that span the ranking. The tests of scores always cover all."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        contrasts = table.get("contrasts")
        if isinstance(contrasts, list) and any(isinstance(one, str) for one in contrasts):
            raise ValueError('contrasts is a list of pairs, as in contrasts = [["a", "b"]]')
        return table | {"show": [show]} if isinstance(show := table.get("show"), str) else table

    @model_validator(mode="after")
    def _contrasts_are_distinct(self) -> Self:
        met = set()
        for first, second in self.contrasts:
            if first == second:
                raise ValueError(f"a contrast sets {first!r} against itself; name two conditions")
            if (pair := frozenset((first, second))) in met:
                raise ValueError(f"contrasts has {first!r} and {second!r} twice; keep one")
            met.add(pair)
        return self

    @model_validator(mode="after")
    def _text_has_room(self) -> Self:
        if self.width < (least := round(MIN_INCHES_PER_POINT * self.font_size, 6)):
            raise ValueError(
                f"text of {self.font_size:g} points does not fit in a width of {self.width:g} "
                f"inches; raise the width to {math.ceil(10 * least) / 10:g}, or lower the font size"
            )
        return self

    @property
    def names_its_pairs(self) -> bool:
        return self.control is not None or bool(self.contrasts)

    def planned_pairs(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """The contrasts, then each of those conditions against any control."""
        pairs = [(first, second) for first, second in self.contrasts]
        if (control := self.control) is None:
            return pairs
        covered = {control, *(name for pair in pairs if control in pair for name in pair)}
        return pairs + [(name, control) for name in names if name not in covered]

    def check(self, conditions: Sequence[Condition]) -> None:
        """Raise a `ValueError` for what a study of those conditions cannot answer."""
        names = [condition.name for condition in conditions]
        check_names("report.control", [self.control] if self.control else [], names)
        check_names("report.contrasts", [name for pair in self.contrasts for name in pair], names)
        check_names("report.show", self.show, names)
        measures = [*measures_of(conditions), *more_measures_of(conditions)]
        if self.primary is not None and self.primary not in measures:
            can_have_one = self.primary == "test" and hasattr(conditions[0].world, "test_arena")
            mend = "Set test_arena." if can_have_one else nearest(self.primary, measures)
            raise ValueError(f"report.primary: the study has no measure {self.primary!r}. {mend}")


def check_names(key: str, given: Sequence[str], known: Sequence[str]) -> None:
    """Raise a `ValueError`, which blames `key`, for a name that is no condition's."""
    if wrong := [name for name in given if name not in known]:
        raise ValueError(f"{key}: there is no condition {wrong[0]!r}. {nearest(wrong[0], known)}")


def measures_of(conditions: Sequence[Condition]) -> list[str]:
    """The report's names for their scores. Its own module is too slow to import for a check."""
    columns = dict.fromkeys(column for one in conditions for column in one.scored_columns)
    stems = [column.partition("_")[0] for column in columns]
    held_out = [name for name in ("validation", "retest", "test") if name in stems]
    return ["training" if "train" in columns else conditions[0].world.ranked_by, *held_out]


def more_measures_of(conditions: Sequence[Condition]) -> dict[str, str]:
    """The columns besides champions' scores that the report tests, with the words for each."""
    return {
        column: words
        for one in conditions
        for column, words in {**one.world.more_measures, **one.algorithm.archive_scores}.items()
        if column in one.scored_columns
    }
