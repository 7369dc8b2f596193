"""Measure accuracy on CORPUS/test, print a JSON line for each task, and write the tables of docs/results.md."""

from benchmarks.accuracy.alignment import align, boundaries, chapter, cut, learners, rows, sounds
from benchmarks.accuracy.combination import combination
from benchmarks.accuracy.commands import (
    absent,
    grammar,
    keyword,
    letters,
    names,
    nearmiss,
    orders,
    pins,
    rooms,
    talk,
    wake,
)
from benchmarks.accuracy.dictation import audiobooks, crowd, dictation, foreign, paper, unknown
from benchmarks.accuracy.disfluency import disfluency
from benchmarks.common import command

WITH_STOCK = (orders, rooms, talk, absent, letters, names, pins, nearmiss, grammar, keyword, align, audiobooks, crowd)
WITH_EITHER_NETWORK = (dictation, foreign, unknown, wake, rows, cut, boundaries, sounds, learners, chapter, combination)
WITH_DEFAULT_ALONE = (paper, disfluency)

main = command(
    __doc__,
    WITH_STOCK + WITH_EITHER_NETWORK + WITH_DEFAULT_ALONE,
    only={
        "stock": [task.__name__ for task in WITH_STOCK],
        "large": [task.__name__ for task in WITH_STOCK + WITH_EITHER_NETWORK],
    },
)

if __name__ == "__main__":
    main()
