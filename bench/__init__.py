"""Benchmarks of fanq beside other SQS and SNS servers. See README.md in this folder."""
