"""Four conditions that cross two settings: each one's main effect, and their interaction."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mtevo_jax.report.comparisons import describe_size, to_settle, why_undecidable
from mtevo_jax.report.document import Section
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.wording import listed, setting_text
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.keys import short_keys
from mtevo_jax.study.variation import varied_settings

INTERACTION = "interaction"
CROSSED_METHOD = (
    "The four conditions cross two settings. In each replicate, a setting's main effect is the "
    "mean of the two runs with its second value minus that of the two with its first. The "
    "interaction is the first setting's effect at the other's second value, minus its effect at "
    "the other's first. Each has a paired permutation test, and Holm's correction covers the three."
)


@dataclass(frozen=True)
class Switch:
    """A setting with two values, or several that change together."""

    name: str
    key: str  # its name in full
    values: tuple[str, str]
    changed: frozenset[str]  # the conditions that have the second value

    @property
    def change(self) -> str:
        return f"{self.key} from {self.values[0]} to {self.values[1]}"


@dataclass(frozen=True)
class Crossing:
    names: list[str]
    switches: tuple[Switch, Switch]

    def effects(self, scores: pd.DataFrame) -> dict[str, Difference]:
        """By each setting's name, then `INTERACTION`, over the replicates that all four have."""
        scores = scores.reindex(columns=self.names).dropna()
        one, other = (switch.changed for switch in self.switches)
        alike = frozenset(name for name in self.names if (name in one) == (name in other))
        sides = {self.switches[0].name: one, self.switches[1].name: other, INTERACTION: alike}
        halves = {}
        for effect, side in sides.items():
            for sign, is_in in (("+", True), ("-", False)):
                first, second = (scores[name] for name in self.names if (name in side) == is_in)
                # The interaction is a difference of differences, so twice that of the two means.
                share = 1 if effect == INTERACTION else 0.5
                halves[effect + sign] = share * first + share * second
        pairs = [(f"{effect}+", f"{effect}-") for effect in sides]
        return dict(zip(sides, paired_differences(pd.DataFrame(halves), pairs), strict=False))

    def describe(self, section: Section, measure: str, effects: dict[str, Difference]) -> None:
        """Add a sentence on each effect. `measure` completes "On ...,"."""
        one, other = self.switches
        subjects = {
            one.name: f"the main effect of changing {one.change}",
            other.name: f"the main effect of changing {other.change}",
            INTERACTION: f"the interaction of {one.key} and {other.key}",
        }
        for name, effect in effects.items():
            if not effect.could_be_significant:
                section.gaps.append(
                    f"The effects of {one.key} and {other.key} on {measure}: "
                    f"{why_undecidable(effect)}."
                )
                continue
            outcome = {1: "positive", -1: "negative", 0: "inconclusive"}[effect.direction]
            section.findings.append(
                f"On {measure}, {subjects[name]} is {outcome}: {describe_size(effect)}."
                + to_settle(effect)
            )


def crossing_of(conditions: Sequence[Condition]) -> Crossing | None:
    """None unless they are the four combinations of two settings, and differ in nothing else."""
    names = [condition.name for condition in conditions]
    if len(names) != 4:
        return None
    varied = {
        key: values for key, values in varied_settings(conditions).items() if key != "setting"
    }
    splits: dict[frozenset[str], list[str]] = {}
    for key, values in varied.items():
        changed = frozenset(name for name in names if values[name] != values[names[0]])
        if len(changed) != 2 or len(set(values.values())) != 2:
            return None
        splits.setdefault(changed, []).append(key)
    if len(splits) != 2:
        return None
    brief = short_keys(list(varied))

    def switch(changed: frozenset[str], keys: list[str]) -> Switch:
        first, second = (
            listed([setting_text(varied[key][name]) for key in keys])
            for name in (names[0], min(changed))
        )
        name = " with ".join(brief[key] for key in keys)
        return Switch(name, " with ".join(keys), (first, second), changed)

    one, other = (switch(*split) for split in splits.items())
    return Crossing(names, (one, other))
