"""A 3×3 convolution of small images."""

from typing import Any

from bitsweep import Case, Workload


def conv2d(case: Case, channels: int = 8, filters: int = 16, side: int = 8) -> Workload:
    xp = case.xp
    weight, bias = case.randn(filters, channels, 3, 3), case.randn(filters)
    images = case.randn(case.max_size, channels, side, side)

    def with_arrays(images: Any, weight: Any, bias: Any) -> Any:
        shifts = [images[:, :, i : i + side - 2, j : j + side - 2] for i in range(3) for j in range(3)]
        patches = xp.stack(shifts, axis=2).transpose(0, 3, 4, 1, 2).reshape(-1, channels * 9)
        pixels = patches @ weight.reshape(filters, -1).T + bias
        return pixels.reshape(-1, side - 2, side - 2, filters).transpose(0, 3, 1, 2)

    layer = xp.nn.functional.conv2d if case.framework == "torch" else with_arrays
    return Workload(layer, images, weight, bias, in_dims=(0, None, None))
