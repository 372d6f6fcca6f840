"""The test kit: a pytest plugin and helpers around `fanq.Broker`."""
