"""The SNS actions, one small family to a file."""
