Local:
  Host: localhost
  SqsPort: 9324
  SnsPort: 9292
  Region: eu-west-1
  AccountId: 012345670123
  QueueAttributeDefaults:
    VisibilityTimeout: 10
  Queues:
    - Name: jobs
      VisibilityTimeout: 60
      RedrivePolicy: '{"maxReceiveCount": 2, "deadLetterTargetArn": "arn:aws:sqs:x:1:jobs-dead"}'
  Topics:
    - Name: orders
      Subscriptions:
        - QueueName: billing
          Raw: true
          FilterPolicy: '{"kind": ["paid"]}'
        - Protocol: http
          EndPoint: http://127.0.0.1:1/hook
          TopicArn: arn:aws:sns:eu-west-1:012345670123:orders
Dev:
  Port: 4101
