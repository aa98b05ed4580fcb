import re
from collections import Counter
from pathlib import Path

import harness


def test_no_two_classes_share_a_name():
    sources = (path.read_text() for path in Path(harness.__file__).parent.rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class _?(\w+)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
