"""A handler for worker processes, which does what its event says."""

import os
import threading
from decimal import Decimal


def obey(event, context):
    print("a handler's output must not disturb its reply")
    match event.get("do"):
        case "raise":
            raise KeyError("private")
        case "exit":
            os._exit(3)
        case "hang":
            threading.Event().wait()
        case "flood":
            return "x" * 7 * 2**20
    return {
        "pid": os.getpid(),
        "environment": dict(os.environ),
        "arn": context.invoked_function_arn,
        "remaining": context.get_remaining_time_in_millis(),
        "price": Decimal("1.5"),
    }


def hang(event, context):
    threading.Event().wait()
