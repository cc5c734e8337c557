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

# A test's broker ends before Java's optimising compiler would pay for itself.
os.environ.setdefault("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")

LONGEST = ("kafka", "faults", "learning", "storage", "scorers", "service", "evaluate", "docs", "kafka_security", "fuzz")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that none runs alone at the end."""
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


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
