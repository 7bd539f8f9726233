"""moto's server, which imitates EC2 and was written by others.

It invents public addresses, so its instances are launched in a subnet that has none, and the suite's guard
holds it and the daemon to loopback.
"""

import os
import subprocess
import sys
from pathlib import Path

import boto3
import httpx

from tests.support.guard import sitecustomize
from tests.support.servers import free_ports, listening
from tests.support.waiting import until


class Moto:
    def __enter__(self):
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
            env={
                "PYTHONPATH": str(Path(sitecustomize.__file__).parent),
                "AWS_EC2_METADATA_DISABLED": "true",
                "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
                **dict.fromkeys(
                    ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull
                ),
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            until(lambda: listening("127.0.0.1", port), lambda: "moto did not start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def reset(self):
        httpx.post(f"{self.url}/moto-api/reset", timeout=60).raise_for_status()

    def table(self, folder, **more):
        """Returns the table in the config that points here."""
        (file := folder / "moto-credentials").write_text(
            "[default]\naws_access_key_id = testing\naws_secret_access_key = moto-secret\n"
        )
        return {"regions": ["us-east-1"], "api_url": self.url, "credentials_file": file, **more}

    def client(self, region="us-east-1"):
        return boto3.Session("testing", "testing").client("ec2", region, endpoint_url=self.url)

    def launch(self, name, kind="p5.48xlarge", *, region="us-east-1", count=1, tags=None, **more):
        """Returns the ids of the new instances."""
        ec2 = self.client(region)
        vpc = ec2.create_vpc(CidrBlock="127.0.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="127.0.0.0/24", AvailabilityZone=f"{region}a")
        pairs = [{"Key": key, "Value": value} for key, value in ({"Name": name} | (tags or {})).items()]
        launched = ec2.run_instances(
            ImageId="ami-12345678",
            InstanceType=kind,
            MinCount=count,
            MaxCount=count,
            SubnetId=subnet["Subnet"]["SubnetId"],
            TagSpecifications=[{"ResourceType": "instance", "Tags": pairs}],
            UserData="export TOKEN=start-up-secret",
            **more,
        )["Instances"]
        assert [each for each in launched if each.get("PublicIpAddress")] == []
        return [each["InstanceId"] for each in launched]
