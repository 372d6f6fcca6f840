# mypy: ignore-errors
"""Gives the suite its two clients, from the `fanq` fixture or from moto's in-process mock."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--moto", action="store_true", help="Run on moto's mock.")


@pytest.fixture(scope="session")
def moto_clients():
    # Made once, which is the quickest way to use moto: a client costs more than a test.
    import boto3
    import moto  # noqa: F401  (its hooks must be in place before a client exists)

    session = boto3.Session("testing", "testing", region_name="us-east-1")
    return session.client("sqs"), session.client("sns")


@pytest.fixture
def clients(request):
    if request.config.getoption("--moto"):
        from moto import mock_aws

        with mock_aws(config={"core": {"reset_boto3_session": False}}):
            yield request.getfixturevalue("moto_clients")
    else:
        fanq = request.getfixturevalue("fanq")
        yield fanq.sqs, fanq.sns
