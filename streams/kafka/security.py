"""TLS and SASL, for each of the three Kafka clients. Secrets come from the environment, never from the file."""

import os
import ssl
from pathlib import Path
from typing import Any

import faust

from ...schemas.config import Kafka
from ...schemas.errors import InvalidInput

USERNAME, PASSWORD = "SHELFWISE_KAFKA_USERNAME", "SHELFWISE_KAFKA_PASSWORD"
KEY_PASSWORD = "SHELFWISE_KAFKA_KEY_PASSWORD"


class Security:
    """Files are looked for from `folder`."""

    def __init__(self, settings: Kafka, folder: Path) -> None:
        wanted = any((settings.ca_file, settings.cert_file, settings.sasl))
        self._tls = _context(settings, folder) if (wanted if settings.tls is None else settings.tls) else None
        self._sasl = settings.sasl
        self._username, self._password = os.environ.get(USERNAME), os.environ.get(PASSWORD)
        if self._sasl and not (self._username and self._password):
            raise InvalidInput(f"[kafka] sasl is {self._sasl}, so set {USERNAME} and {PASSWORD}")

    def client_options(self) -> dict[str, Any]:
        """aiokafka and kafka-python name them alike."""
        protocol = "SSL" if self._tls else "PLAINTEXT"
        if not self._sasl:
            return {"security_protocol": protocol, "ssl_context": self._tls}
        login = {"sasl_plain_username": self._username, "sasl_plain_password": self._password}
        return {"security_protocol": f"SASL_{protocol}", "ssl_context": self._tls, "sasl_mechanism": self._sasl} | login

    def faust_credentials(self) -> Any:
        if not self._sasl:
            return self._tls and faust.SSLCredentials(self._tls)
        return faust.SASLCredentials(
            username=self._username, password=self._password, ssl_context=self._tls, mechanism=self._sasl
        )


def _context(settings: Kafka, folder: Path) -> ssl.SSLContext:
    """It checks the broker's certificate and host name."""
    ca, cert, key = (name and folder / name for name in (settings.ca_file, settings.cert_file, settings.key_file))
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key, os.environ.get(KEY_PASSWORD, ""))
    except OSError as error:
        files = ", ".join(str(path) for path in (ca, cert, key) if path)
        raise InvalidInput(f"[kafka] cannot load {files} as PEM: {error}") from None
    return context
