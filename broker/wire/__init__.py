"""AWS's wire protocols. Each works from an action's types, so no action has protocol code."""
