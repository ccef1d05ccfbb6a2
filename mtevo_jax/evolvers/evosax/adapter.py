"""An evosax strategy as an Evolver, and the strategy that a study's settings name."""

import inspect
import math
from dataclasses import fields, replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Key

from mtevo_jax.core import draws
from mtevo_jax.core import pytree as trees
from mtevo_jax.core.arithmetic import valid_mean
from mtevo_jax.core.population import Genomes, Population, Scores, invalid_like, merit
from mtevo_jax.core.protocols import Evolver, leading_with
from mtevo_jax.core.pytree import cast_like, choose, count_rows, pytree, static, take
from mtevo_jax.engine.islands import split_among
from mtevo_jax.engine.wrappers import SequentialRuns
from mtevo_jax.evolvers.evosax.settings import Strategy
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import nearest, plain_key
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

PRECISION = "highest"  # by default a GPU multiplies matrices with only 10 bits of each entry


# What each strategy remembers between generations


class Memory(NamedTuple):
    """The names of two fields of a state: flat genomes, and their costs after shaping."""

    genomes: str
    costs: str

    def read(self, state: Any) -> tuple[Array, Array]:
        return getattr(state, self.genomes), getattr(state, self.costs)

    def is_lone(self, state: Any) -> bool:
        """Whether it holds one individual, and not a population."""
        return jnp.ndim(getattr(state, self.costs)) == 0

    def written(self, state: Any, genomes: Array, costs: Array) -> Any:
        return state.replace(**{self.genomes: genomes, self.costs: costs})


POPULATION = Memory("population", "fitness")
# These have a population, but each generation replaces all of it.
GENERATIONAL = ("DiffusionEvolution", "GESMR_GA", "SAMR_GA", "SimpleGA")
MEMORIES = (
    Memory("population_best", "fitness_best"),  # each particle's best
    POPULATION,
    Memory("mean", "fitness"),  # where an annealer stands
    Memory("best_solution_shaped", "best_fitness_shaped"),  # where a hill climber stands
)


def survivors_of(strategy: Any, state: Any) -> Memory | None:
    """Where it keeps individuals that outlive their generation, if it does."""
    if any(kind.__name__ in GENERATIONAL for kind in type(strategy).__mro__):
        return None
    held = (memory for memory in MEMORIES if all(hasattr(state, field) for field in memory))
    return next(held, None)


def without_records(state: Any) -> Any:
    """Forget every best cost so far, at any depth of the state."""

    def forget(path: Any, leaf: Array) -> Array:
        return jnp.full_like(leaf, jnp.inf) if "best_fitness" in str(path) else leaf

    return jax.tree.map_with_path(forget, state)


def with_records_of(earlier: Any, state: Any) -> Any:
    """Restore every best genome and cost so far from the earlier state."""

    def restore(path: Any, old: Array, new: Array) -> Array:
        return old if "best_fitness" in str(path) or "best_solution" in str(path) else new

    return jax.tree.map_with_path(restore, earlier, state)


# The adapter


@pytree
class State:
    strategy: Any
    population: Population  # the last candidates, until the survivors are recalled
    key: Array  # with which a population-based strategy starts each stage


@pytree
class Evosax(Evolver):
    """Any strategy of the library evosax, as an `Evolver`. It needs the extra `evosax`.

    evosax minimises and we maximise, so the adapter flips the sign of each score. An invalid score
    ranks below every valid one of any generation. To train our networks on the strategy's vectors,
    use `Decoded` and `network_decoder`.

    A strategy that keeps a distribution starts at its `solution`, and in a new stage continues as
    it was. One that keeps a population starts one standard deviation around its `solution`, and in
    a new stage starts again from its survivors. Both forget the last task's scores.

    Attributes:
        strategy: An instance of a class in `evosax.algorithms`. Its `solution` must hold floats.
        params: The strategy's parameters. By default they are its `default_params`.
        defaults_of: Leave this out. It notes whose defaults `params` are, so that they follow the
            strategy if `dataclasses.replace` changes it.
    """

    strategy: Any = static()
    params: Any = None
    defaults_of: Any = static(default=None)

    def __post_init__(self) -> None:
        for leaf in jax.tree.leaves(self.strategy.solution):
            if not jnp.issubdtype(dtype := jnp.result_type(leaf), jnp.floating):
                raise InputError(f"the strategy's solution holds {dtype}. Use floats: 0.0, not 0.")
        trees.fill_in_params(self, self.strategy)

    def init(self, key: Key[Array, ""]) -> State:
        """Start the strategy.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds the strategy's own, and a first population that is not yet scored.
        """
        init_key, ask_key = draws.split(key, 2)
        return self._started(init_key, ask_key, self.strategy.solution)

    def start_from(self, state: State, genomes: Genomes) -> State:
        """Start from known solutions instead. The first of them stands in for `solution`.

        Args:
            state: The state that `init` gave.
            genomes: The solutions, with a row for each.

        Returns:
            A first state, whose population begins with them.
        """
        state = self._started(state.key, jax.random.fold_in(state.key, 1), take(genomes, 0))
        first = Population(leading_with(genomes, state.population.genomes), state.population.scores)
        if self._keeps_a_population:
            state = self._restarted(state, first.genomes, jnp.full(count_rows(first), jnp.inf))
        return replace(state, population=first)

    def _restarted(self, state: State, genomes: Genomes, costs: Array) -> State:
        """Start a population-based strategy again, from those individuals."""
        own = self.strategy.init(state.key, genomes, costs, self.params)
        return replace(state, strategy=cast_like(state.strategy, own))

    def _started(self, init_key: Key[Array, ""], ask_key: Key[Array, ""], start: Genomes) -> State:
        strategy = self.strategy
        if self._keeps_a_population:
            centre, unravel = ravel_pytree(start)
            shape = strategy.population_size, len(centre)
            noise = jax.random.normal(ask_key, shape, centre.dtype)
            genomes = jax.vmap(unravel)(centre + noise)
            state = strategy.init(init_key, genomes, jnp.full(len(noise), jnp.inf), self.params)
            state = self._with_loop_dtypes(state)
            genomes = self._unravelled(state.population)
        else:
            means = start
            if count := getattr(strategy, "num_populations", 0):
                means = jax.tree.map(lambda leaf: jnp.stack([leaf] * count), means)
            state = self._with_loop_dtypes(strategy.init(init_key, means, self.params))
            with jax.default_matmul_precision(PRECISION):
                genomes, _ = strategy.ask(ask_key, state, self.params)
        unscored = jnp.full(count_rows(genomes), jnp.nan, jnp.float32)
        return State(state, Population(genomes, Scores(unscored, {})), init_key)

    def population(self, state: State) -> Population:
        """Read the individuals that the state holds.

        Args:
            state: The evolver's state.

        Returns:
            The last candidates, or the survivors after `recall`.
        """
        return state.population

    def recommend(self, state: State) -> Population | None:
        """Name the champion under noise, where the best sample is mostly the luckiest.

        Args:
            state: The evolver's state.

        Returns:
            The distribution's mean, with the mean scores of its last samples; of several, the best.
            It is None for a strategy that keeps survivors.
        """
        if self._keeps_a_population or self._memory(state):
            return None
        means = jnp.atleast_2d(state.strategy.mean)

        def by_mean(scores: Array) -> Array:
            return valid_mean(scores.reshape(len(means), -1, *scores.shape[1:]).swapaxes(0, 1))

        scores = jax.tree.map(by_mean, state.population.scores)
        return cast_like(state.population, Population(self._unravelled(means), scores)).best()

    def has_survivors(self, state: State) -> bool:
        """Say whether the strategy keeps individuals from one generation to the next.

        Args:
            state: The evolver's state.

        Returns:
            True for an elitist population, an annealer or a hill climber.
        """
        return self._memory(state) is not None

    def keeps_descriptors(self, state: State) -> bool:
        """Say whether novelty search can wrap it. A strategy stores only its survivors' costs.

        Args:
            state: The evolver's state.

        Returns:
            True if it has no survivors.
        """
        return not self.has_survivors(state)

    def recall(self, state: State) -> State:
        """Make the strategy's survivors the population, so that they can be scored again.

        Args:
            state: The evolver's state.

        Returns:
            The state with the survivors in place of the last candidates. A lone survivor replaces
            only the first of them, and a strategy that keeps none is left as it is.
        """
        if (memory := self._memory(state)) is None:
            return state
        (flat, costs), last = memory.read(state.strategy), state.population
        flat, costs = jnp.atleast_2d(flat), jnp.atleast_1d(costs)
        places = jnp.arange(len(last.scores.fitness))
        # An annealer or a hill climber has no survivor until it has been told of a valid one.
        recalled = (places < len(costs)) & (len(costs) > 1 or jnp.isfinite(costs[0]))
        index = jnp.minimum(places, len(costs) - 1)
        scores = replace(invalid_like(last.scores), fitness=-costs[index])
        survivors = Population(self._unravelled(flat[index]), scores)
        return replace(state, population=choose(recalled, cast_like(last, survivors), last))

    def rescore(self, state: State, scores: Scores) -> State:
        """Begin a new stage, in which the strategy forgets the last task's scores.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        if self._keeps_a_population:
            state = self._restarted(state, state.population.genomes, _finite_costs(scores))
        else:
            state = replace(state, strategy=without_records(state.strategy))
        return self.refresh(state, scores)

    def refresh(self, state: State, scores: Scores) -> State:
        """Replace the survivors' scores within a stage, without starting the search again.

        Args:
            state: The state that `recall` gave.
            scores: A new score for each member of its population.

        Returns:
            The state with those scores.
        """
        return self._remembering(self._memory(state), state, scores)

    def _remembering(self, memory: Memory | None, state: State, scores: Scores) -> State:
        """Write the population, with those scores, into the strategy's memory."""
        own, genomes = state.strategy, state.population.genomes
        if memory:
            flat = self._flat(genomes)
            shaped = self.strategy.fitness_shaping_fn(flat, _finite_costs(scores), own, self.params)
            costs = jnp.where(jnp.isfinite(scores.fitness), shaped, jnp.inf)
            if memory.is_lone(own):
                survivor = memory.read(own)[0]
                flat, costs = survivor, jnp.where((flat[0] == survivor).all(), costs[0], jnp.inf)
            own = cast_like(own, memory.written(own, flat, costs))
        return State(own, Population(genomes, scores), state.key)

    def adopt(self, state: State, population: Population) -> State:
        """Take in migrants, so that the strategy can run `on_islands`.

        Migrants replace worse survivors. A distribution moves to the best migrant, if that beats
        all its own candidates.

        Args:
            state: The evolver's state.
            population: Its population, in which migrants have replaced some members.

        Returns:
            The state after the migrants have arrived.
        """
        flat, own = self._flat(population.genomes), self._flat(state.population.genomes)
        merits = jnp.where((flat != own).any(axis=1), merit(population.scores.fitness), -jnp.inf)
        memory = self._memory(state) or (POPULATION if self._keeps_a_population else None)
        if memory is None or memory.is_lone(state.strategy):
            wins = merits.max() > merit(self.recall(state).population.scores.fitness).max()
            moved = self._moved_to(flat[merits.argmax()], memory, state.strategy)
            return State(choose(wins, moved, state.strategy), state.population, state.key)

        survivors = self.recall(state).population
        held = merit(survivors.scores.fitness)
        # The best migrant meets the worst survivor, the next best the next worst, and so on.
        rivals = jnp.argsort(-merits)[jnp.argsort(jnp.argsort(held))]
        mixed = choose(merits[rivals] > held, take(population, rivals), survivors)
        return self._remembering(memory, replace(state, population=mixed), mixed.scores)

    def ask(self, key: Key[Array, ""], state: State) -> tuple[Genomes, State]:
        """Draw the strategy's next candidates.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The genomes, each shaped like the strategy's `solution`, and the state for `tell`.
        """
        before, memory = state.strategy, self._memory(state)
        placeholder = _placeholder(_remembered(memory, before))
        with jax.default_matmul_precision(PRECISION):
            genomes, own = self.strategy.ask(key, _finite(before, memory, placeholder), self.params)
        own = _infinite(cast_like(before, own), memory, placeholder)
        return genomes, replace(state, strategy=own)

    def tell(self, key: Key[Array, ""], state: State, candidates: Population) -> State:
        """Update the strategy. An invalid candidate ranks last, and never becomes its best so far.

        Args:
            key: A JAX random key.
            state: The state that `ask` gave.
            candidates: The genomes that `ask` gave, with their scores.

        Returns:
            The next state, whose population is those candidates.
        """
        before, memory = state.strategy, self._memory(state)
        costs = _costs(candidates.scores)
        placeholder = _placeholder(jnp.concatenate([costs, _remembered(memory, before)]))
        shown = jnp.minimum(costs, placeholder), _finite(before, memory, placeholder)
        with jax.default_matmul_precision(PRECISION):
            own, _ = self.strategy.tell(key, candidates.genomes, *shown, self.params)
        own = _infinite(cast_like(before, own), memory, placeholder)

        unmoved = with_records_of(before, own)
        if memory and memory.is_lone(before):  # an annealer might step onto an invalid one
            unmoved = memory.written(unmoved, *memory.read(before))
        return State(choose(jnp.isfinite(costs).any(), own, unmoved), candidates, state.key)

    @property
    def _keeps_a_population(self) -> bool:
        return hasattr(self.strategy, "get_population")

    def _memory(self, state: State) -> Memory | None:
        return survivors_of(self.strategy, state.strategy)

    def _moved_to(self, genome: Float[Array, " genes"], memory: Memory | None, state: Any) -> Any:
        """Move the mean, or the first of several. A lone survivor's cost becomes unknown."""
        means = jnp.atleast_2d(state.mean).at[0].set(genome).reshape(state.mean.shape)
        moved = state.replace(mean=means)
        unknown = jnp.array(jnp.inf)
        return cast_like(state, memory.written(moved, genome, unknown) if memory else moved)

    def _flat(self, genomes: Genomes) -> Float[Array, "genomes genes"]:
        return jax.vmap(lambda genome: ravel_pytree(genome)[0])(genomes)

    def _unravelled(self, flat: Float[Array, "genomes genes"]) -> Genomes:
        return jax.vmap(ravel_pytree(self.strategy.solution)[1])(flat)

    def _with_loop_dtypes(self, state: Any) -> Any:
        """A state starts in the dtypes of its parameters, such as a step size written `1`."""

        def generation(state: Any) -> Any:
            key = jax.random.key(0)
            genomes, state = self.strategy.ask(key, state, self.params)
            costs = jnp.zeros(count_rows(genomes))
            return self.strategy.tell(key, genomes, costs, state, self.params)[0]

        return trees.with_loop_dtypes(generation, state)


def _costs(scores: Scores) -> Float[Array, " genomes"]:
    return -merit(scores.fitness).astype(float)


def _finite_costs(scores: Scores) -> Float[Array, " genomes"]:
    costs = _costs(scores)
    return jnp.minimum(costs, _placeholder(costs))


def _remembered(memory: Memory | None, state: Any) -> Float[Array, " survivors"]:
    return jnp.ravel(memory.read(state)[1]) if memory else jnp.zeros(0)


def _placeholder(costs: Float[Array, " genomes"]) -> Float[Array, ""]:
    """The finite cost that stands in for infinity, since some strategies average costs.

    It is a little above the finite ones, or infinite if there is nothing to stand in for.
    """
    valid = jnp.isfinite(costs)
    worst = jnp.where(valid.any(), costs.max(where=valid, initial=-jnp.inf), 0)
    above = jnp.minimum(worst + 1e-3 * (1 + jnp.abs(worst)), jnp.finfo(costs.dtype).max)
    return jnp.where(valid.all(), jnp.inf, above)


def _finite(state: Any, memory: Memory | None, placeholder: Array) -> Any:
    """Replace each survivor's infinite cost with the placeholder."""
    if memory is None or memory.is_lone(state):
        return state
    genomes, costs = memory.read(state)
    return memory.written(state, genomes, jnp.minimum(costs, placeholder))


def _infinite(state: Any, memory: Memory | None, placeholder: Array) -> Any:
    """Undo `_finite`, since a placeholder that stayed would beat worse valid costs later on."""
    if memory is None or memory.is_lone(state):
        return state
    genomes, costs = memory.read(state)
    return memory.written(state, genomes, jnp.where(costs >= placeholder, jnp.inf, costs))


def build_strategy(part: Strategy, context: EvolverContext) -> BuiltEvolver:
    """Search real vectors, from a mean of 0."""
    settings, kind = part.evolver, _named(part.evolver.evosax)
    length = context.network.length(context.ports)
    options, given = _plain_options(kind), settings.parameters
    fixed = tuple((options[key], given.pop(key)) for key in sorted(given) if key in options)

    def of_size(size: int) -> Evosax:
        strategy, defaults = _strategy(kind, size, length, fixed)
        return Evosax(strategy, _params(kind.__name__, defaults, given, list(options)))

    evolver = split_among(of_size, settings.population, context.islands)
    return BuiltEvolver(SequentialRuns(evolver), context.network.decoder(context.ports))


def _named(name: str) -> type:
    from evosax import algorithms  # here, since it is an optional dependency

    classes = {key: kind for key, kind in vars(algorithms).items() if hasattr(kind, "tell")}
    for key, kind in classes.items():
        if plain_key(key) == plain_key(name):
            return kind
    hint = nearest(name, [key.lower() for key in classes])
    raise InputError(f"evolver: evosax has no strategy {name!r}. {hint}")


def _plain_options(kind: type) -> dict[str, str]:
    """Map each key that a study may set to the argument of the strategy's constructor."""
    return {
        plain_key(name): name
        for name, option in inspect.signature(kind).parameters.items()
        if name not in ("population_size", "solution")
        and (option.default is option.empty or isinstance(option.default, bool | int | float | str))
    }


@cache
def _strategy(kind: type, size: int, length: int, fixed: Any) -> tuple[Any, Any]:
    """Make a strategy and its default parameters once, since a new object would recompile."""
    try:
        strategy = kind(size, solution=jnp.zeros(length, jnp.float32), **dict(fixed))
        return strategy, jax.device_get(strategy.default_params)
    except (AssertionError, TypeError, ValueError) as error:
        cause = str(error).rstrip(".") or "it fails one of its own checks"
        wanted = f"{kind.__name__} with a population of {size}"
        raise InputError(f"evolver: evosax cannot make {wanted}: {cause}.") from None


def _params(name: str, defaults: Any, given: dict[str, Any], options: list[str]) -> Any:
    known = {plain_key(field.name): field.name for field in fields(defaults)}
    changes = {}
    for key, value in given.items():
        if key not in known:
            hint = nearest(key, ["population", *known, *options])
            raise InputError(f"evolver: {name} has no parameter {key!r}. {hint}")
        usual = getattr(defaults, known[key])
        if not np.isscalar(usual) and getattr(usual, "shape", None) != ():
            raise InputError(f"evolver: {key} of {name} is not a single number. Leave it out.")
        is_switch = np.asarray(usual).dtype == bool
        if isinstance(value, str) or isinstance(value, bool) != is_switch or math.isnan(value):
            wanted = "true or false" if is_switch else "a number"
            raise InputError(f"evolver: {key} of {name} should be {wanted}, not {value!r}.")
        changes[known[key]] = float(value) if np.asarray(usual).dtype.kind == "f" else value
    return replace(defaults, **changes)
