"""What queues and topics both need. Knows no HTTP, XML, SQL or wall clock."""
