"""SQS: queue settings, the message life cycle and the actions."""
