"""The family in docs/families.md, run from that very text."""

import re
import sys
import types
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "families.md").read_text()
SOURCE, USAGE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)

wald = sys.modules["wald"] = types.ModuleType("wald")
exec(SOURCE, vars(wald))
Wald = wald.Wald
