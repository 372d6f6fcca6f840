"""A broker that speaks Amazon SQS and SNS."""
