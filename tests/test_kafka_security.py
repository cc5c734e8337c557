"""Kafka as companies run it: TLS, SASL and ACLs."""

import json
import shlex
import subprocess
from contextlib import closing

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from harness import Broker, Service, eventually, run_command
from kafka.admin import ConfigResource, KafkaAdminClient, ScramMechanism, UserScramCredentialUpsertion
from shelfwise.streams.kafka.local_broker import free_port, java_command
from shop import CONFIG, action, ids, records

TOOLS = {"kafka-topics.sh": "TopicCommand", "kafka-acls.sh": "AclCommand"}
LOGIN = {"SHELFWISE_KAFKA_USERNAME": "shelfwise", "SHELFWISE_KAFKA_PASSWORD": "a long secret"}
SECURITY = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def company(has_kafka, tmp_path_factory):
    """Its plain listener is the administrator's. Workers use `sasl` or `mutual`, and need to be given rights."""
    folder, authority = tmp_path_factory.mktemp("company"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, options in (("broker", {}), ("client", {"common_name": "shelfwise"})):
        issued = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA, **options)
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)
        for_java = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / f"{name}.pem").write_bytes(for_java + issued.cert_chain_pems[0].bytes())
    sasl, mutual, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    settings = [
        f"listeners=PLAINTEXT://127.0.0.1:{{port}},SASL_SSL://{sasl},SSL://{mutual},CONTROLLER://{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
        f"controller.quorum.voters=1@{controller}",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
        "auto.create.topics.enable=false",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'broker.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder / 'ca.pem'}",
        "listener.name.ssl.ssl.client.auth=required",
        "ssl.principal.mapping.rules=RULE:.*CN=([^,]*).*/$1/,DEFAULT",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
        f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={SECURITY}.scram.ScramLoginModule required;",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={SECURITY}.plain.PlainLoginModule required "
        f'user_shelfwise="{LOGIN["SHELFWISE_KAFKA_PASSWORD"]}";',
    ]
    broker = Broker(folder, settings).start()
    try:
        broker.ready().listeners = {"sasl": sasl, "mutual": mutual}
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            login = UserScramCredentialUpsertion("shelfwise", ScramMechanism.SCRAM_SHA_512, "a long secret", 4096)
            admin.alter_user_scram_credentials([login])
        yield broker
    finally:
        broker.kill()


def start(service, listener, kafka, env=LOGIN, ca="ca.pem"):
    folder, administrators = service.broker.log.parent, service.broker.address
    service.broker.address = service.broker.listeners[listener]
    try:
        return service.worker(CONFIG, 2, env, kafka=f'ca_file = "{folder / ca}"\n' + kafka.format(folder=folder))
    finally:
        service.broker.address = administrators


def refusal(worker):
    assert worker.process.wait(60) == 1
    assert "Traceback" not in worker.log.read_text()
    return worker.log.read_text()


def test_an_account_that_may_not_create_topics_runs_once_the_printed_commands_have(company, tmp_path):
    with closing(Service(tmp_path, company)) as service:
        assert "`shelfwise topics` prints" in refusal(start(service, "sasl", 'sasl = "plain"'))
        config = tmp_path / "admin.toml"
        config.write_text(f'{CONFIG}[kafka]\nprefix = "{service.prefix}"\npartitions = 2\nreplication = 1')
        commands = run_command("topics", "--config", config, "--broker", company.address).stdout.splitlines()
        state = next(command for command in commands if f"{service.prefix}.state" in command)
        for tool, *arguments in map(shlex.split, [state, *commands[-3:]]):
            subprocess.run([*java_command(), f"org.apache.kafka.tools.{TOOLS[tool]}", *arguments], check=True)
        run_command("topics", "--config", config, "--broker", company.address, "--create")  # the rest, sooner

        ways = [("sasl", 'sasl = "plain"'), ("sasl", 'sasl = "SCRAM-SHA-512"')]
        workers = [start(service, *way) for way in (*ways, ("mutual", 'cert_file = "{folder}/client.pem"'))]
        workers[0].ready().publish(records())
        with closing(service.producer()) as producer:
            producer.send(service.topic("interactions"), json.dumps(action("play", "jazz0")).encode()).get(10)
            producer.send(service.topic("requests"), b'{"type": "page", "id": 1}').get(10)
        for worker in workers:
            eventually(lambda worker=worker: worker.ready().stats()["ledger"]["applied"] == 21)
            assert len(ids(worker.rank("home", user="ann"))) == 5
            assert LOGIN["SHELFWISE_KAFKA_PASSWORD"] not in worker.log.read_text()
        assert service.read("responses", 1)[0][1]["shelves"]


def test_a_wrong_password_or_authority_is_a_clear_refusal(company, tmp_path):
    with closing(Service(tmp_path, company)) as service:
        wrong = start(service, "sasl", 'sasl = "plain"', LOGIN | {"SHELFWISE_KAFKA_PASSWORD": "wrong"})
        stranger = start(service, "sasl", 'sasl = "plain"', ca="other-ca.pem")
        assert "set SHELFWISE_KAFKA_USERNAME" in refusal(start(service, "sasl", 'sasl = "plain"', {}))
        assert "SHELFWISE_KAFKA_PASSWORD" in refusal(wrong).splitlines()[-1]
        assert "certificate verify failed" in refusal(stranger)


def test_a_state_topic_that_would_lose_data_is_refused_until_it_is_mended(on_kafka):
    worker = on_kafka.worker(CONFIG).ready()
    worker.stop()
    with closing(KafkaAdminClient(bootstrap_servers=on_kafka.broker.address)) as admin:
        admin.alter_configs([ConfigResource("topic", on_kafka.topic("state"), {"cleanup.policy": "delete"})])
    assert "would lose data" in refusal(worker.start())
    run_command("topics", "--config", worker.log.with_suffix(".toml"), "--broker", on_kafka.broker.address, "--create")
    assert worker.start().ready().stats()["ledger"]["received"] == 0
