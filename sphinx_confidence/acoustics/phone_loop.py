"""The free phone loop: any base phone may follow any other."""

import numpy as np

from sphinx_confidence.arrays import Floats, Ints


def phone_loop(scores: Floats, stay: Floats) -> Ints:
    """The base state at each frame of the best path, which starts and ends in any state.

    `scores` is [frame, base state], and `stay` the log self-loop probabilities [phone, state].
    """
    per_phone, loop = stay.shape[1], stay.ravel()
    leave = np.log1p(-np.exp(loop))
    extra = leave - loop  # with the self-loop paid in advance on every frame, only moving on costs more
    paths = scores + loop
    moved = np.empty((len(scores), len(loop) + 1))
    arrivals, departures = moved[:, :-1], moved[:, 1:]
    exits, entries = departures[:, per_phone - 1 :: per_phone], arrivals[:, ::per_phone]
    better, last_phone = np.empty(len(loop)), []
    rows = zip(paths, paths[1:], departures, arrivals, exits, entries, strict=False)
    for before, now, departing, arriving, exiting, entering in rows:
        np.add(before, extra, out=departing)
        last_phone.append(phone := exiting.argmax())
        entering.fill(exiting[phone])
        now += np.maximum(before, arriving, out=better)
    state = int(paths[-1].argmax())
    states = [state]
    for frame in range(len(scores) - 2, -1, -1):
        if arrivals.item(frame, state) > paths.item(frame, state):
            state = state - 1 if state % per_phone else (int(last_phone[frame]) + 1) * per_phone - 1
        states.append(state)
    return np.array(states[::-1])
