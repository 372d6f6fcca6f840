"""An enrichment: it takes a batch of events, and returns those that the target should get."""

NAMES = {"c1": "Ada", "c2": "Grace"}


def add_name(events, context):
    return [{**event, "name": NAMES.get(event["order"]["customer"], "A guest")} for event in events]
