"""`shelfwise`, but after SIGUSR1 it dies inside its next checkpoint: every record is sent, and none committed."""

import os
import signal

from aiokafka import AIOKafkaProducer
from shelfwise.cli.main import main


def arm(*_):
    AIOKafkaProducer.commit_transaction = lambda _: os.kill(os.getpid(), signal.SIGKILL)


signal.signal(signal.SIGUSR1, arm)
main()
