"""The ways in which a scan's curves can contradict its frame times. Each gives its evidence."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.scan.checks.tissue import FIRST_PASS, Tissue, departures, median

_AT_INJECTION = 5 / 60  # minutes: a frame that starts by then has seen the tracer arrive
_BEFORE_UPTAKE = 0.9  # minutes: a frame that ends by then cannot hold a whole uptake
_ONSET = 20 / 60  # minutes: frames that end by then are averaged, against noise
_EMPTY = 0.05  # of the usual activity
_FADED = 0.1  # of the most activity in the last few frames
_FADING_FRAMES = 8
_SIGNIFICANT = 8  # standard deviations of a frame's noise

_SLOW = 0.45  # the most that a curve's logarithm may change along a trend that is extrapolated
_SLOWING = 0.03  # how far a washout that slows can start above its later trend, as a share
_STEADY_FOR = 12  # minutes over which a trend is measured, at most
# How near to the later trend a first frame must lie, as a share, to show no uptake.
_NEAR = 0.2
_VERY_NEAR = 0.03
_NOISIEST = 0.04  # more noise than this hides the uptake within a long frame
_NOISE_FRAMES = 10  # that show the noise at the start: later ones add motion, and bends
_AGREEING = 0.85  # the share of curves that must start as the mean does
_RISEN = 2.5  # a curve that grows by this factor within the first pass has started from nothing

_ROUGH = 0.05  # the median departure of shuffled frames; in real scans it is about 0.01
_CHANCE = 5  # how far what two noisy curves share can exceed what they do not
_FEWEST_TURNS = 0.4  # the share of frames at which a curve turns; two in three do by chance
_FEWEST_FRAMES = 10  # from which roughness is judged


def starts_from_nothing(tissue: Tissue) -> bool:
    """Whether the curves show the tracer's arrival."""
    early = tissue.mean[tissue.frames.start < FIRST_PASS]
    return bool(early.size and early.max() > _RISEN * early[0])


def shuffled(tissue: Tissue) -> str | None:
    """The curves zigzag together, by far more than their separate noise explains."""
    settled = _settled(tissue)
    if len(tissue.curves) < 2:
        return None
    for part in (settled, *np.array_split(settled, 2)):
        if len(part) < _FEWEST_FRAMES or (roughness := _roughness(tissue, part)) < _ROUGH:
            continue
        if _is_shared(departures(tissue.frames, tissue.curves)[:, part]):
            return (
                f"The curves zigzag together, by {roughness:.0%} in a typical frame, which their "
                "noise does not explain. The frames seem to be shuffled."
            )
    return None


def misplaced_start(tissue: Tissue) -> str | None:
    """The empty frame that belongs at the injection is elsewhere, and a full one is there."""
    frames, mean = tissue.frames, tissue.mean
    usual = median(mean)
    if not frames.has_uptake or not 0 < 3 * _EMPTY * usual < mean[0]:
        return None
    emptiest = int(np.where(frames.start < _BEFORE_UPTAKE, np.inf, mean).argmin())
    if not -3 * _EMPTY < mean[emptiest] / usual < _EMPTY:
        return None
    # A first frame that ends later may be full, and the empty one a dropout, which is abrupt.
    is_gradual = _EMPTY * usual < mean[emptiest - 1] < usual / 3
    if frames.end[0] > _BEFORE_UPTAKE and not is_gradual:
        return None
    is_last = emptiest > 0.9 * (len(mean) - 1) - 1
    starts_level = abs(mean[1] / mean[0] - 1) < _NEAR
    if is_last and starts_level and usual > 3 * tissue.noise(mean, len(mean) // 2)[0]:
        order = "in reverse order"
    elif frames.end[0] <= _BEFORE_UPTAKE and _is_jumbled(tissue):
        order = "shuffled"
    else:
        return None
    return (
        f"No curve starts from nothing: the first frame holds {mean[0] / mean.max():.0%} of the "
        f"peak, while the frame at {frames.start[emptiest]:.3g} min is empty. The frames seem to "
        f"be {order}."
    )


def fades_out(tissue: Tissue) -> str | None:
    """The curves end as a scan begins. This shows a reversal where the first frames are unseen."""
    last = tissue.mean[-_FADING_FRAMES:]
    count = int(np.argmin(last > _FADED * last.max()))  # before the first that has faded
    if starts_from_nothing(tissue) or count < 3 or np.any(last[count:] > _FADED * last.max()):
        return None
    earlier_fall, later_fall = 1 - last[count - 2 : count] / last[count - 3 : count - 1]
    if not (later_fall > earlier_fall > _FADED and later_fall > 3 * _FADED):
        return None
    if (
        last[count - 3] - last[-1]
        < _SIGNIFICANT * tissue.noise(tissue.mean, len(tissue.mean) - 1)[0]
    ):
        return None
    return (
        "The curves fall ever faster to nothing in the last frames, as they should rise in the "
        "first. The frames seem to be in reverse order."
    )


def early_uptake(tissue: Tissue) -> str | None:
    """The tracer is taken up before it is injected. What is left of an earlier one is level."""
    before = np.flatnonzero(tissue.frames.end <= 0)
    if len(before) < 2:
        return None
    mean, last = tissue.mean, int(before[-1])
    noise, _ = tissue.noise(mean, last)
    if mean[last] - mean[0] < max(mean.max() / 5, abs(mean[0]), _SIGNIFICANT * float(noise)):
        return None
    return (
        f"The curves rise to {mean[last] / mean.max():.0%} of their peak before the injection, "
        f"which is timed {-60 * tissue.frames.start[0]:.0f} s after the first frame starts."
    )


def no_uptake(tissue: Tissue) -> str | None:
    """The first frame is timed at the injection, but lies on the slow trend of those after it."""
    frames = tissue.frames
    first = int(np.argmax(frames.end > 0))
    width = int(np.sum(frames.end[first:] <= _ONSET))
    onset = slice(first, first + max(width, 1))
    if width:
        near, stops = _NEAR, [first + 3 * width]
    else:
        # A longer frame lacks less. A bent curve needs a short trend, and a noisy one a long one.
        steady = int(np.sum(frames.end <= _STEADY_FOR))
        near, stops = _VERY_NEAR, sorted({first + 3, first + 4, max(steady, first + 3)})
    trends = (slice(onset.stop, stop) for stop in stops)
    trend = next((one for one in trends if _continues_trend(tissue, onset, one, near)), None)
    if trend is None:
        return None
    # A scan that starts when the counts rise may show the uptake in its very first frame alone.
    shortfall = (1 - _NEAR) * tissue.mean[first + 1] - tissue.mean[first]
    if width > 1 and shortfall > 2 * tissue.noise(tissue.mean, trend.start)[0]:
        return None
    share = tissue.mean[onset].mean() / tissue.mean[trend].mean()
    return (
        f"No curve starts from nothing: the frame that is timed at the injection holds {share:.0%} "
        "of the activity that follows it, and no uptake is seen. The scan seems to have begun "
        "later than its times say."
    )


def ends_with_uptake(tissue: Tissue) -> str | None:
    """The curves begin slowly and end with a plunge. This shows the reversal of long frames."""
    third_last, second_last, last = tissue.mean[-3:]
    if not 0 < last < (1 - _NEAR) * min(second_last, second_last**2 / max(third_last, last)):
        return None
    if not _continues_trend(tissue, slice(0, 1), slice(1, 3), _VERY_NEAR):
        return None
    return (
        "No curve starts from nothing, and all plunge in the last frame. The frames seem to be in "
        "reverse order."
    )


def _continues_trend(tissue: Tissue, onset: slice, trend: slice, near: float) -> bool:
    """Whether frames at the injection lie on the exponential that the next ones follow.

    They may fall short of it by the share `near`, and exceed it as a slowing washout does.
    """
    frames = tissue.frames
    if frames.start[onset.start] > _AT_INJECTION or trend.stop > len(frames):
        return False
    if starts_from_nothing(tissue) or tissue.mean[trend].min() <= 0:
        return False
    curves = np.vstack([tissue.mean, tissue.curves])
    curves = curves[curves[:, trend].min(axis=1) > 0]
    time = frames.mid[trend] - frames.mid[onset].mean()
    line = np.linalg.pinv(np.column_stack([np.ones_like(time), time]))
    start, rate = line @ np.log(curves[:, trend]).T
    expected = np.exp(start)
    excess = curves[:, onset].mean(axis=1) / expected - 1
    off_trend = np.maximum(-excess, excess - _SLOWING)
    if abs(rate[0]) * time[-1] > _SLOW or off_trend[0] > near + _NOISIEST:
        return False
    # The first frame is on trial, so it cannot testify to the noise unless no other frame can.
    ignored = range(trend.start, trend.start) if len(frames) > 3 else None
    early = slice(max(_NOISE_FRAMES, trend.stop + onset.stop))
    beginning = Tissue(frames[early], tissue.curves[:, early])
    noise = beginning.noise(curves[:, early], trend.start, ignored)[0] / expected
    noise *= np.sqrt(1 / (onset.stop - onset.start) + line[0] @ line[0])
    if noise[0] > max(near, _NOISIEST) or off_trend[0] > near + noise[0]:
        return False
    return bool(np.mean(off_trend < near + 2 * noise) >= _AGREEING)


def _settled(tissue: Tissue) -> Array:
    """The inner frames that follow the bolus. In a short scan, they are the later two thirds."""
    frames = tissue.frames
    return np.flatnonzero(frames.start[1:-1] >= min(FIRST_PASS / 2, frames.end[-1] / 3))


def _roughness(tissue: Tissue, inner: Array) -> float:
    """How far some inner frames typically lie off their neighbours' line, as a share."""
    changes, usual = np.diff(tissue.mean), median(np.abs(tissue.mean))
    turns = np.sum(changes[inner] * changes[inner + 1] < 0)
    if turns <= _FEWEST_TURNS * len(inner) or not usual:
        return 0  # a bend is no zigzag
    return float(median(np.abs(departures(tissue.frames, tissue.mean))[inner]) / usual)


def _is_shared(zigzags: Array) -> bool:
    """Whether the curves' departures, of shape (curves, frames), are mostly one and the same."""
    count, frames = zigzags.shape
    sizes = median(np.abs(zigzags))
    zigzags = zigzags / np.where(sizes > 0, sizes, np.inf)[:, None]
    shared = zigzags.mean(axis=0)
    if not shared.any():
        return False
    own = zigzags - np.outer(zigzags @ shared / (shared @ shared), shared)
    # Regions of unlike kinetics are shuffled into unlike zigzags, so the closest third must do.
    closest = np.sort(median(np.abs(own)))[(count - 1) // 3]
    # The fewer the frames and the curves, the more easily noise agrees by chance.
    by_chance = _CHANCE * max(1, 2 * _FEWEST_FRAMES / frames) / (count - 1)
    return bool(median(np.abs(shared)) > (1 + by_chance) * closest)


def _is_jumbled(tissue: Tissue) -> bool:
    """Very rough, yet never negative. Noise that empties one frame takes others below zero."""
    is_positive = tissue.mean.min() > -_EMPTY / 5 * median(tissue.mean)
    return bool(is_positive and _roughness(tissue, _settled(tissue)) > 2 * _ROUGH)
