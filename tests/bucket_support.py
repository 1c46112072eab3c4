"""A real S3 server on loopback, and an environment that leads nowhere else."""

import os
import sys
import uuid
from subprocess import DEVNULL

import boto3
import pytest
from support import answers, free_port, process, wait_for

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_REGION": "us-east-1"}


class Bucket:
    """Seen through boto3, which shares no code with the client under test."""

    def __init__(self, endpoint, log):
        self.endpoint, self.log, self.name = endpoint, log, f"b{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, text):
        self.client.put_object(Bucket=self.name, Key=key, Body=text.encode() if isinstance(text, str) else text)

    def get(self, key):
        found = self.client.get_object(Bucket=self.name, Key=key)
        return found["Body"].read(), found["ContentType"]

    def names(self):
        return {one["Key"] for one in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])}

    def requests(self, *methods):
        """How many of the server's logged requests were for the bucket's objects."""
        return sum(self.log.read_text().count(f"{method} /{self.name}/") for method in methods)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "requests.log"
    words = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    env = os.environ | KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}
    with log.open("w") as file, process(words, env=env, stdout=DEVNULL, stderr=file):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}"))
        yield f"http://127.0.0.1:{port}", log


@pytest.fixture(name="bucket")
def new_bucket(s3_server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = KEYS | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": s3_server[0]}
    for name, value in (
        settings | dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    ).items():
        monkeypatch.setenv(name, value)
    return Bucket(*s3_server)
