"""The test kit: a pytest plugin, and `fanq.testing.kit.Kit`, which its fixture gives."""
