"""SNS: topics, subscriptions and fan-out."""
