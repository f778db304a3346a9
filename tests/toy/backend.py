from bitsweep.probe.backend.base import Backend
from toy import library


class ToyBackend(Backend):
    name = "toy"
    synchronous = True
    xp = library

    def is_array(self, x):
        return isinstance(x, library.Array)

    def from_host(self, data, dtype):
        return library.Array(data.astype(dtype) if dtype and data.dtype.kind == "f" else data)

    def to_host(self, x):
        return x.values, x.dtype.name

    def memory(self, x):
        return x.values.ctypes.data, x.strides

    def libraries(self):
        return {"toy.library": library.VERSION}

    def threads(self):
        return 1
