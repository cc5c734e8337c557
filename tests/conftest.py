import os
import shutil

import pytest
from harness import SHARED, Broker, Service
from hypothesis import HealthCheck, settings
from shelfwise.streams.kafka.local_broker import BrokerUnavailable, java_command
from threadpoolctl import threadpool_limits

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    with threadpool_limits(1):
        yield


def _lacking(what):
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(what)


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or _lacking(f"{name} is not installed")


@pytest.fixture(scope="session")
def has_kafka():
    try:
        java_command()
    except BrokerUnavailable as reason:
        _lacking(f"no Kafka here: {reason}")


@pytest.fixture(scope="session")
def broker(has_kafka, tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("broker")).start()
    try:
        yield broker.ready()
    finally:
        broker.kill()


@pytest.fixture
def embedded(tmp_path):
    service = Service(tmp_path)
    yield service
    service.close()


@pytest.fixture
def on_kafka(tmp_path, broker):
    service = Service(tmp_path, broker)
    yield service
    service.close()


@pytest.fixture(params=["embedded", "on_kafka"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def public_data():
    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"the public data set ../shared/data/{name} is not beside this checkout")
        return SHARED / name

    return find
