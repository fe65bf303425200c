"""One step of the sum-product recursion: predict, then condition.

The forward pass runs it on the transition matrix and the backward pass on its transpose.

A *belief* is [form, scale, values..., exponents...], and stands for values * 2**scale. While it is
NARROW the values are plain numbers. Once the states drift too far apart for that it is WIDE: each
value is a mantissa with an exponent of its own, which has the range of log space and needs no
exp or log. All rescaling is by powers of two, and so exact.

Either form begins by multiplying the belief's plain numbers by the matrix. A step is *summed* if
that product is in its scratch already, because several beliefs went through the matrix together.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.evidence import LEAST_LIKELIHOOD, split_exp
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    at_least,
    exponent,
    fma,
    highest,
    is_single,
    load,
    lowest,
    mantissa,
    maximum,
    minimum,
    power_of_two,
    splat,
    store,
    synchronise,
    total,
    where_above,
    width,
)
from streamhmm.kernels.matrix import (
    EXPONENT,
    MANTISSA,
    Matrix,
    open_matrix,
    tile_range,
    tile_source,
)
from streamhmm.kernels.views import floats
from streamhmm.kernels.words import FORM, SCALE, VALUES

#: Forms of a belief, so that all zeros is a fresh one. A step also answers with the arithmetic
#: that it used, or with IMPOSSIBLE.
FRESH, NARROW, WIDE, IMPOSSIBLE = range(4)

# A narrow step stands only if every result is zero or at least FLOOR. Its factors are then at
# least 2**-300, 2**-390 and 2**-320, so nothing underflows and every zero is a true one. A
# likelihood that was rounded up always fails the test, and a transition that was rounded up
# changes a result that passes by less than 2**-70 of itself.
FLOOR = 2.0**-300
_NARROW_SPREAD = 290.0
_NEGLIGIBLE_EXPONENT = -600.0
#: Stands in for an exponent of -inf where one is subtracted.
NO_EXPONENT = -1e308


def scratch_size(padded: int) -> int:
    """A step leaves its prediction at the start, laid out as a belief is, with the exponent by
    which it rescaled in the place of the scale. The rest is working space."""
    return VALUES + 5 * padded


@inline
def sum_block(layout: Layout, matrix: Matrix, first_state: int, values: Floats) -> Lanes:
    """One block of `values` times the matrix."""
    lanes, tiles, sources = width(layout), matrix.tiles, matrix.sources
    tile, stop = tile_range(layout, matrix.bounds, first_state)
    even = load(layout, tiles, tile * lanes) * values[tile_source(layout, sources, tile)]
    odd = load(layout, tiles, (tile + 1) * lanes) * values[tile_source(layout, sources, tile + 1)]
    tile += 2
    while tile < stop:
        one, other = tile_source(layout, sources, tile), tile_source(layout, sources, tile + 1)
        even = fma(load(layout, tiles, tile * lanes), values[one], even)
        odd = fma(load(layout, tiles, (tile + 1) * lanes), values[other], odd)
        tile += 2
    return even + odd


@inline
def widen(layout: Layout, padded: int, narrow: bool, vector: Floats, first: int) -> Lanes:
    """One block of [values..., exponents...] as mantissas and exponents, whatever its form."""
    values = load(layout, vector, first)
    if narrow:
        return mantissa(values), exponent(values)
    return values, load(layout, vector, padded + first)


@inline
def flatten(layout: Layout, padded: int, belief: Floats, linear: Floats) -> None:
    """Writes the belief as plain numbers, without the states that have sunk."""
    is_wide = belief[FORM] == WIDE
    for first in range(0, padded, width(layout)):
        values = load(layout, belief, VALUES + first)
        if is_wide:
            power = load(layout, belief, VALUES + padded + first)
            values = where_above(power, _NEGLIGIBLE_EXPONENT, values * power_of_two(power), 0.0)
        store(linear, first, values)


@inline
def _predict_wide(
    layout: Layout, words: Floats, belief: Floats, scratch: Floats, summed: bool
) -> None:
    matrix = open_matrix(layout, words)
    lanes, padded, tiles = width(layout), matrix.padded, matrix.tiles
    given = floats(belief, VALUES, 2 * padded)
    linear = floats(scratch, VALUES + 2 * padded, padded)
    mantissas = floats(scratch, VALUES + 3 * padded, padded)
    exponents = floats(scratch, VALUES + 4 * padded, padded)
    narrow = belief[FORM] == NARROW
    for first in range(0, padded, lanes):
        factor, power = widen(layout, padded, narrow, given, first)
        store(mantissas, first, factor)
        store(exponents, first, power)
    if not summed:
        flatten(layout, padded, belief, linear)

    for first in range(0, padded, lanes):
        # Where likely states feed the whole block, the sunken ones cannot change a bit of it.
        if summed:
            sums = load(layout, scratch, VALUES + first)
        else:
            sums = sum_block(layout, matrix, first, linear)
        top = splat(layout, 0.0)
        if lowest(maximum(sums, load(layout, matrix.unentered, first))) < FLOOR:
            start, stop = tile_range(layout, matrix.bounds, first)
            top, sums = splat(layout, NO_EXPONENT), splat(layout, 0.0)
            for tile in range(start, stop):
                powers = load(layout, tiles, EXPONENT * matrix.size + tile * lanes)
                top = maximum(top, powers + exponents[tile_source(layout, matrix.sources, tile)])
            for tile in range(start, stop):
                source = tile_source(layout, matrix.sources, tile)
                powers = load(layout, tiles, EXPONENT * matrix.size + tile * lanes)
                factors = load(layout, tiles, MANTISSA * matrix.size + tile * lanes)
                weights = power_of_two(powers + exponents[source] - top)
                sums = fma(factors * mantissas[source], weights, sums)
        store(scratch, VALUES + first, mantissa(sums))
        store(scratch, VALUES + padded + first, exponent(sums) + top)


@routine
def step_wide(
    layout: Layout,
    words: Floats,
    origin: Floats,
    row: Floats,
    belief: Floats,
    scratch: Floats,
    summed: bool,
) -> int:
    """A step that is right for any input. It leaves the belief narrow if it can."""
    lanes, padded = width(layout), open_matrix(layout, words).padded
    if belief[FORM] == FRESH:
        for first in range(0, 2 * padded, lanes):
            store(scratch, VALUES + first, load(layout, origin, MANTISSA * padded + first))
    else:
        # A small product is made again sooner than a choice is.
        _predict_wide(layout, words, belief, scratch, summed & (not is_single(layout)))
    scratch[FORM] = WIDE

    products = floats(scratch, VALUES + 3 * padded, padded)
    exponents = floats(scratch, VALUES + 4 * padded, padded)
    peaks = splat(layout, -np.inf)
    for first in range(0, padded, lanes):
        factor = load(layout, row, first)
        power = where_above(factor, 0.0, 0.0, -np.inf)
        if lowest(where_above(factor, 0.0, factor, 1.0)) <= LEAST_LIKELIHOOD:
            factor, power = split_exp(load(layout, row, padded + first))
        reachable = load(layout, scratch, VALUES + padded + first)
        power = where_above(reachable, -np.inf, power, -np.inf)
        store(products, first, factor * load(layout, scratch, VALUES + first))
        store(exponents, first, power)
        peaks = maximum(peaks, power)
    # Taken out first, so that a wild reading's huge exponents do not swamp the prediction's.
    common = highest(peaks)
    if common == -np.inf:
        return IMPOSSIBLE

    peaks, troughs = splat(layout, -np.inf), splat(layout, np.inf)
    for first in range(0, padded, lanes):
        power = load(layout, exponents, first) - common + exponent(load(layout, products, first))
        power = power + load(layout, scratch, VALUES + padded + first)
        store(exponents, first, power)
        peaks = maximum(peaks, power)
        troughs = minimum(troughs, where_above(power, -np.inf, power, np.inf))
    peak = highest(peaks)
    narrow = peak - lowest(troughs) <= _NARROW_SPREAD
    for first in range(0, padded, lanes):
        factor = mantissa(load(layout, products, first))
        power = load(layout, exponents, first) - peak - 1.0
        store(belief, VALUES + first, factor * power_of_two(power) if narrow else factor)
        store(belief, VALUES + padded + first, power)
    scratch[SCALE] = common + peak + 1.0
    belief[FORM] = NARROW if narrow else WIDE
    belief[SCALE] += scratch[SCALE] + row[2 * padded]
    return WIDE


@inline
def step_narrow(
    layout: Layout, words: Floats, row: Floats, belief: Floats, scratch: Floats, summed: bool
) -> bool:
    """The quick step. False where it might lose something: the belief is then as it was and, if
    it is narrow, summed."""
    if belief[FORM] != NARROW:
        return False
    matrix = open_matrix(layout, words)
    lanes, padded = width(layout), matrix.padded
    values = floats(belief, VALUES, padded)
    least = splat(layout, np.inf)
    for first in range(0, padded, lanes):
        if summed:
            predicted = load(layout, scratch, VALUES + first)
        else:
            predicted = sum_block(layout, matrix, first, values)
        result = predicted * load(layout, row, first)
        positive = where_above(result, 0.0, result, np.inf)
        least = positive if is_single(layout) else minimum(positive, least)
        store(scratch, VALUES + first, predicted)
    every_lane = (1 << lanes) - 1
    if at_least(least, FLOOR) != every_lane or at_least(least, np.inf) == every_lane:
        return False
    belief[SCALE] += row[2 * padded]
    for first in range(0, padded, lanes):
        store(values, first, load(layout, scratch, VALUES + first) * load(layout, row, first))
    return True


@inline
def step(
    layout: Layout,
    words: Floats,
    origin: Floats,
    row: Floats,
    belief: Floats,
    scratch: Floats,
    summed: bool,
) -> int:
    """Takes in one row of evidence. An IMPOSSIBLE one leaves the belief as it was."""
    if step_narrow(layout, words, row, belief, scratch, summed):
        return NARROW
    return step_wide(layout, words, origin, row, belief, scratch, summed | (belief[FORM] == NARROW))


@inline
def step_held_wide(
    layout: Layout,
    words: Floats,
    origin: Floats,
    row: Floats,
    held: Floats,
    belief: Floats,
    scratch: Floats,
    summed: bool,
) -> int:
    """Follows a failed `step_narrow` on a belief that a loop holds in registers. `belief` is right
    afterwards too."""
    if held[FORM] != WIDE:  # Only this makes one wide, so `belief` is then right already.
        synchronise(layout, belief, held)
    used = step_wide(layout, words, origin, row, belief, scratch, summed | (belief[FORM] == NARROW))
    synchronise(layout, held, belief)
    return used


@inline
def restrict(
    layout: Layout, padded: int, row: Floats, narrow: bool, filtered: Floats, restricted: Floats
) -> None:
    """Copies a row, ruling out the states that the filter's [values..., exponents...] rule out.

    They cannot matter to a backward pass, but one that alone explained a wild reading would push
    the others' exponents out to where they lose their low digits.
    """
    for first in range(0, padded, width(layout)):
        power = widen(layout, padded, narrow, filtered, first)[1]
        store(restricted, first, where_above(power, -np.inf, load(layout, row, first), 0.0))
        logs = where_above(power, -np.inf, load(layout, row, padded + first), -np.inf)
        store(restricted, padded + first, logs)
    restricted[2 * padded] = row[2 * padded]


@inline
def normalise(layout: Layout, padded: int, belief: Floats, probabilities: Floats) -> float:
    """Writes the belief as probabilities, and returns the sum of its values."""
    sums = splat(layout, 0.0)
    for first in range(0, padded, width(layout)):
        values = load(layout, belief, VALUES + first)
        if belief[FORM] == WIDE:
            values = values * power_of_two(load(layout, belief, VALUES + padded + first))
        store(probabilities, first, values)
        sums = sums + values
    mass: float = total(sums)
    for first in range(0, padded, width(layout)):
        store(probabilities, first, load(layout, probabilities, first) / mass)
    return mass


@routine
def overlap(
    layout: Layout,
    padded: int,
    one_narrow: bool,
    one: Floats,
    other_narrow: bool,
    other: Floats,
    probabilities: Floats,
) -> tuple[float, float]:
    """Normalises the product of two [values..., exponents...]. Returns its sum as a factor and a
    power of two."""
    peaks = splat(layout, NO_EXPONENT)
    for first in range(0, padded, width(layout)):
        power = widen(layout, padded, one_narrow, one, first)[1]
        peaks = maximum(peaks, power + widen(layout, padded, other_narrow, other, first)[1])
    peak, sums = highest(peaks), splat(layout, 0.0)
    for first in range(0, padded, width(layout)):
        factor, power = widen(layout, padded, one_narrow, one, first)
        other_factor, other_power = widen(layout, padded, other_narrow, other, first)
        product = factor * other_factor * power_of_two(power + other_power - peak)
        store(probabilities, first, product)
        sums = sums + product
    mass = total(sums)
    for first in range(0, padded, width(layout)):
        store(probabilities, first, load(layout, probabilities, first) / mass)
    return mass, peak
