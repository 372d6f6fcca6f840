"""The stores, which implement the ports that `core` and `queues` define."""
