"""A batch of small matrices times their transposes, as one product or row by row."""

from typing import Any

from bitsweep import Case, Workload, exact


def bmm(case: Case, batches: int = 3, width: int = 6, columns: int = 10, product: str = "whole") -> Workload:
    xp = case.xp
    x = case.randn(batches, max(case.max_size, columns), width)
    transposed = x[:, :columns].swapaxes(1, 2)
    whole = xp.bmm if case.framework == "torch" else xp.matmul

    def row_by_row(a: Any, b: Any) -> Any:
        return xp.concatenate([whole(a[:, row : row + 1], b) for row in range(a.shape[1])], axis=1)

    multiply = {"whole": whole, "row_by_row": row_by_row}[product]
    return Workload(
        multiply, x, transposed, in_dims=(1, None), out_dims=1, reference=exact.matmul, label="row count"
    )
