"""Running a page of the manual as it is written."""

import re
import shlex
from glob import glob

from ioc_imitation.cli import main


def run_examples(page, names):
    """Run its Python and its commands in order, in the current folder. Return how many commands ran."""
    ran = 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in block.splitlines():
            if line.startswith("ioc-imitation"):
                words = shlex.split(line, comments=True)[1:]
                if all(expanded := [sorted(glob(word)) if "*" in word else [word] for word in words]):
                    assert main([word for matches in expanded for word in matches]) == 0, line
                    ran += 1
    return ran
