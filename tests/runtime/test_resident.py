"""The memory that the operating system counts, for every job and kind of input."""

import json
import sys

import pytest

from tests.processes import printed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["eager", "fused"])
def test_the_resident_peak_keeps_to_the_bound(tier):
    code = f"import json, benchmarks.resident as r; print(json.dumps(r.measure('{tier}', 2500)))"
    found = json.loads(printed(code))
    assert len(found) > 15
    for name, (share, refused) in found.items():
        assert share <= (0.1 if refused else 1.1), name
        assert refused == name.endswith("too large"), name
