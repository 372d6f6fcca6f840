"""The faults that `Kit.inject` takes."""

from fanq.broker.services.controls.faults import *  # noqa: F403
