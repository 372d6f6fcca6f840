import pytest
from botocore.exceptions import ClientError


def refusal(action, *arguments, **parameters):
    """The `Error` with which a boto3 call must be refused."""
    with pytest.raises(ClientError) as caught:
        action(*arguments, **parameters)
    return caught.value.response["Error"]
