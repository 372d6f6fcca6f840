"""One file for each SQS action or small family of actions."""
