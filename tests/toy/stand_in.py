import toy.library
from bitsweep.probe.target.function import stand_ins


class Case(stand_ins.Case):
    xp = toy.library

    def from_numpy(self, x):
        return toy.library.Array(x)

    def dense(self, x):
        return toy.library.Array(x.values.copy())
