"""The end of a script that runs one saved operator. A probe tries it, and the driver writes it for the user."""

from __future__ import annotations

_CODE = """import base64
import io

with open(__file__, encoding="utf-8") as script:  # The operator's inputs follow the code.
    saved = base64.b64decode("".join(line[3:] for line in script if line.startswith("#= ")))
call = torch.load(io.BytesIO(saved), weights_only=True)
_, name, overload = call["operator"].split(".")
result = getattr(getattr(torch.ops.aten, name), overload)(*call["args"], **call["kwargs"])
results = list(result if isinstance(result, (tuple, list)) else [result])[: call["outputs"]]
outputs = [x for x in results if isinstance(x, torch.Tensor)] or call["written"]
raw = b"".join(x.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes() for x in outputs)
print(hashlib.sha256(raw).hexdigest()[:16])
"""
_LINE = 4096


def ending(call: str) -> str:
    """`call` is in base64, as `Replayed` has it."""
    return "\n".join([_CODE, *(f"#= {call[start : start + _LINE]}" for start in range(0, len(call), _LINE))])
