import pytest
from runner import TARGETS, Runner


@pytest.fixture(scope="session")
def runner():
    shared = Runner()
    yield shared
    shared.close()


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param
