"""Anderson's extrapolation of a sequence x, g(x), g(g(x))... to the point where g(x) = x."""

from streamhmm.base.arrays import Floats
from streamhmm.kernels.estimates import solve_normal
from streamhmm.kernels.jit import kernel, routine
from streamhmm.kernels.views import row_of

#: How many of the latest steps are combined.
DEPTH = 5
#: The rows of `memory`: the last x, 1 over each number's usual step, the g(x) and the steps.
POINT, _SCALE, IMAGES, _STEPS, ROWS = 0, 1, 2, 2 + DEPTH, 2 + 2 * DEPTH
#: A step that is smaller than this share of its number is mostly rounding.
_NOISE = 1e-9
#: A number's usual step is its largest, which counts for this much less after each pass.
_FADING = 0.7
#: No positive number falls below this share of itself, so a count stays a count.
_LEAST_SHARE = 0.1


@routine
def _combine(memory: Floats, newest: int, older: int, system: Floats) -> None:
    """Column `older` of `system` gets the multiples of older steps that best cancel the newest."""
    scales, last = row_of(memory, _SCALE), row_of(memory, _STEPS + newest % DEPTH)
    for i in range(older):
        one = row_of(memory, _STEPS + (newest - 1 - i) % DEPTH)
        for j in range(i + 1):
            other, product, along = row_of(memory, _STEPS + (newest - 1 - j) % DEPTH), 0.0, 0.0
            for k in range(len(last)):
                change = (last[k] - one[k]) * scales[k]
                product += change * ((last[k] - other[k]) * scales[k])
                along += change * (last[k] * scales[k])
            system[i, j] = system[j, i] = product
            system[i, older] = along
        system[DEPTH, i] = 1.0
    solve_normal(system, older, row_of(system, DEPTH))


@kernel
def extrapolate(
    image: Floats, memory: Floats, newest: int, older: int, system: Floats
) -> tuple[bool, bool]:
    """Records `image`, the g(x) of the last x, as step `newest`. Then moves it on to the next x, by
    so many `older` steps. `system` is scratch, (DEPTH + 1, DEPTH).

    Returns whether it moved, and whether this step is under half of the one before.
    """
    point, scales = row_of(memory, POINT), row_of(memory, _SCALE)
    last, step = row_of(memory, IMAGES + newest % DEPTH), row_of(memory, _STEPS + newest % DEPTH)
    earlier, now, then = row_of(memory, _STEPS + (newest - 1) % DEPTH), 0.0, 0.0
    for k in range(len(image)):
        last[k], step[k] = image[k], image[k] - point[k]
        size = max(abs(step[k]), _NOISE * abs(image[k]))
        scales[k] /= _FADING
        scales[k] *= scales[k] < 1e200
        if size > 1e-200 and not 0 < scales[k] * size < 1:
            scales[k] = 1 / size
        now, then = now + (step[k] * scales[k]) ** 2, then + (earlier[k] * scales[k]) ** 2
    _combine(memory, newest, older, system)
    for i in range(older):
        before = row_of(memory, IMAGES + (newest - 1 - i) % DEPTH)
        for k in range(len(image)):
            image[k] -= system[i, older] * (last[k] - before[k])
    moved = False
    for k in range(len(image)):
        if last[k] == 0 or not abs(image[k]) < 1e300:
            image[k] = last[k]
        elif last[k] > 0:
            image[k] = max(image[k], _LEAST_SHARE * last[k])
        point[k] = image[k]
        moved |= image[k] != last[k]
    return moved, 4 * now <= then
