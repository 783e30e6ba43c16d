"""What each sample adds to a window's sums."""

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32, fast_log, is_usable, pasted, u64

PLANES = 0  # The terms are the source's channels themselves.
# The other terms come from the amplitude R and the intensity I. Their first channel counts the
# usable samples.
LOG_MOMENTS = 1  # I, log I
MOMENTS = 2  # I, I**2
POWERS = 3  # R, R**2, R**3, R**4
XU_MOMENTS = 4  # I, log I, I log I


def channel_count(terms: int, planes: int) -> int:
    """Return the number of sums that this set of terms produces."""
    return planes if terms == PLANES else 5 if terms == POWERS else 4 if terms == XU_MOMENTS else 3


@pasted
def fill_terms(source: Array, row: int, terms: int, work: Array, slot: int, margin: int) -> None:
    """Write one row's terms into ``work[slot, :, margin:]``. Beyond the source they are 0."""
    columns, at = u64(source.shape[2]), u64(margin)
    is_inside = 0 <= row < len(source)
    if terms == PLANES or not is_inside:
        for plane in range(work.shape[1]):
            for j in range(columns):
                work[slot, plane, at + j] = source[row, plane, j] if is_inside else f32(0)
        return
    logs = (terms == LOG_MOMENTS) | (terms == XU_MOMENTS)
    for j in range(columns):
        value = source[row, 0, j]
        kept, first = is_usable(value), value if terms == POWERS else value * value
        second = f32(2) * fast_log(value) if logs else first * first
        work[slot, 0, at + j] = f32(1) if kept else f32(0)
        work[slot, 1, at + j] = first if kept else f32(0)
        work[slot, 2, at + j] = second if kept else f32(0)
    # Each further term is the previous one times the first.
    for channel in range(3, work.shape[1]):
        for j in range(columns):
            work[slot, channel, at + j] = work[slot, channel - 1, at + j] * work[slot, 1, at + j]
