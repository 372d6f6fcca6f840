import os
import subprocess
import sys
from pathlib import Path

APP = Path(__file__).parents[2] / "examples" / "order_events" / "app.py"


def test_large_orders_are_reviewed_and_all_are_shipped():
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}

    output = subprocess.check_output([sys.executable, APP], env=environment, text=True, timeout=120)

    assert sorted(output.splitlines()) == [
        "reviewed order 2 of bob",
        "reviewed order 3 of ada",
        "shipped order 1 of ada",
        "shipped order 2 of bob",
        "shipped order 3 of ada",
    ]
