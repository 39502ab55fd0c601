"""Finding the line of a test's model that an error must point at."""

import inspect
import re
from pathlib import Path


def marked_line(function):
    """The pattern of `file.py:12: `, for the line of `function` that ends in `# here`."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = (index for index, line in enumerate(lines) if line.endswith("# here\n"))
    return rf"^\S*{re.escape(Path(inspect.getfile(function)).name)}:{first + offset}: "
