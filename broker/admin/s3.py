"""S3 reads its own bodies, so aiohttp passes its requests straight on."""

from fanq.broker import admin
from fanq.broker.services.s3 import rest

admin.STREAMING_SERVICES["s3"] = rest.serve, rest.refuse
