"""Sends moto the requests that the aws provider makes for parameters, ten parameters at once, and prints the seconds.

The arguments are `apply` or `plan`, and the number of parameters. It has to run in moto's network namespace.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

# moto reads the service and the region from this header, and checks no signature.
AUTHORIZATION = "AWS4-HMAC-SHA256 Credential=made-up-key/20000101/us-east-1/ssm/aws4_request, Signature=0"


def send(operation: str, parameters: dict[str, object]) -> None:
    connection = HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
    headers = {
        "Authorization": AUTHORIZATION,
        "Content-Type": "application/x-amz-json-1.1",
        "X-Amz-Target": f"AmazonSSM.{operation}",
    }
    connection.request("POST", "/", json.dumps(parameters), headers)
    response = connection.getresponse()
    body = response.read()
    connection.close()
    if response.status != 200:
        raise RuntimeError(f"{operation}: {body!r}")


def read(name: str) -> None:
    send("GetParameter", {"Name": name, "WithDecryption": True})
    send("DescribeParameters", {"ParameterFilters": [{"Key": "Name", "Option": "Equals", "Values": [name]}]})
    send("ListTagsForResource", {"ResourceType": "Parameter", "ResourceId": name})


def create(name: str) -> None:
    send("PutParameter", {"Name": name, "Type": "String", "Value": f"value-of-{name}"})
    read(name)


def main() -> None:
    work = {"apply": create, "plan": read}[sys.argv[1]]
    began = time.perf_counter()
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(work, [f"r{index}" for index in range(int(sys.argv[2]))]))
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
