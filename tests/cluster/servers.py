"""A real Apache Kafka and a real PostgreSQL, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

from tests import needs
from tests.serving import eventually, free_port

CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
USER, PASSWORD = "sensor", "a test password"


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.folder, self.port, self.process = Path(tempfile.mkdtemp(prefix="oddflow-server-")), free_port(), None

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = self.spawn(stdout=log, stderr=log)

        def is_up():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(OSError, psycopg.OperationalError), self.connect():
                return True

        eventually(is_up)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)


class Kafka(Server):
    """It listens in the clear, and on a second port with TLS and SASL."""

    stop_signal = signal.SIGKILL

    def prepare(self):
        folder, secure, controller = self.folder, free_port(), free_port()
        self.address, self.secure_address = f"127.0.0.1:{self.port}", f"127.0.0.1:{secure}"
        pom, self.certificate = Path(__file__).with_name("pom.xml"), folder / "certificate.pem"
        maven = [needs.program("mvn"), "--batch-mode", "--quiet", "--file", pom, CLASSPATH_GOAL]
        subprocess.run([*maven, f"-Dmdep.outputFile={folder / 'classpath'}"], check=True)
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        outputs = ["-keyout", folder / "key.pem", "-out", self.certificate]
        subprocess.run([needs.program("openssl"), *request.split(), *outputs], check=True, capture_output=True)
        (folder / "keystore.pem").write_text((folder / "key.pem").read_text() + self.certificate.read_text())
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        (folder / "server.properties").write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},CONTROLLER://127.0.0.1:{controller}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
            sasl.enabled.mechanisms=PLAIN
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}
            ssl.keystore.type=PEM
            ssl.keystore.location={folder}/keystore.pem
            log.dirs={folder}/data
            log.cleaner.enable=false
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            group.initial.rebalance.delay.ms=0
            group.min.session.timeout.ms=1000
            broker.session.timeout.ms=3000
            broker.heartbeat.interval.ms=500
        """)
        self._java = [needs.program("java"), "-Xmx300m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", (folder / "classpath").read_text()]
        storage = ["kafka.tools.StorageTool", "format", "-t", "b2RkZmxvdy10ZXN0LWlkIQ", "-c", "server.properties"]
        subprocess.run([*self._java, *storage], cwd=folder, check=True, capture_output=True)

    def spawn(self, **options):
        return subprocess.Popen([*self._java, "kafka.Kafka", "server.properties"], cwd=self.folder, **options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port))


class PostgreSQL(Server):
    stop_signal = signal.SIGQUIT  # as in a crash

    def prepare(self):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        needs.require(versions, "needs Debian's postgresql")
        self._programs, self._numbers = versions[-1], count()
        self._as_owner = {"cwd": self.folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(self.folder, "postgres")
            self._as_owner |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        options = "--pgdata=data --username=oddflow --auth=trust --encoding=UTF8 --no-locale --no-sync"
        subprocess.run([self._programs / "initdb", *options.split()], check=True, capture_output=True, **self._as_owner)

    def spawn(self, **options):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        return subprocess.Popen(command, **self._as_owner, **options)

    def connect(self):
        return psycopg.connect(self._url("postgres"), autocommit=True)

    def new_database(self, dump=None, encoding="UTF8"):
        name = f"test{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
        if dump:
            psql = [self._programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", self._url(name)]
            subprocess.run(psql, input=dump.encode(), stdout=subprocess.DEVNULL, check=True)
        return self._url(name)

    def _url(self, name):
        return f"postgresql://oddflow@127.0.0.1:{self.port}/{name}"
