"""Pair each participant's test with their retest."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from gpukin.core.errors import InputError

ScanKey: TypeAlias = tuple[str, str]
"""A participant and a session."""


def pair_sessions(
    scans: Sequence[ScanKey], wanted: Sequence[str] = ()
) -> tuple[list[tuple[ScanKey, ScanKey]], list[str]]:
    """Find the test and the retest of each participant.

    Parameters
    ----------
    scans : sequence of (str, str)
        The participant and session of every scan.
    wanted : sequence of str
        The two sessions to pair, if there are more. The prefix `ses-` makes no difference.

    Returns
    -------
    pairs : list
        The two scans of each participant who has both, in the order of their sessions' names.
    notes : list of str
        Who was left out, and whether the pairs are of different sessions.
    """
    chosen = {session.removeprefix("ses-") for session in wanted}
    if len(chosen) not in (0, 2):
        raise InputError("give --session twice, for the test and the retest, or not at all.")
    by_participant: dict[str, list[ScanKey]] = defaultdict(list)
    for participant, session in sorted(set(scans)):
        own = by_participant[participant]
        if not chosen or session.removeprefix("ses-") in chosen:
            own.append((participant, session))
    for participant, own in by_participant.items():
        if len(own) > 2:
            raise InputError(
                f"{participant} has {len(own)} sessions: {', '.join(s for _, s in own)}. "
                "Choose the test and the retest with --session, twice."
            )
    pairs = [(own[0], own[1]) for own in by_participant.values() if len(own) == 2]

    notes = []
    if unpaired := [participant for participant, own in by_participant.items() if len(own) < 2]:
        notes.append(f"Left out as unpaired, with a session missing: {', '.join(unpaired)}.")
    kinds = sorted({f"{test} with {retest}" for (_, test), (_, retest) in pairs})
    if len(kinds) > 1:
        notes.append(f"Sessions are paired in {len(kinds)} ways: {'; '.join(kinds[:5])}.")
    if len(pairs) < 2:
        raise InputError(
            "test-retest needs at least two subjects with two sessions each, but has "
            f"{len(pairs)}. " + " ".join(notes)
        )
    return pairs, notes
