"""The examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def example(page, first_line):
    [block] = [block for block in blocks(page, "python") if block.startswith(first_line)]
    return block
