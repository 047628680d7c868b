"""Serves moto's mock of AWS in a new network namespace, and calls it for the test, which is outside.

The first line of output is the mock's URL. After that, each line of input is a JSON array of a service, an operation
and its parameters, and is answered by a line with {"result": ...} or {"error": CODE}. It exits when input ends.
"""

import fcntl
import json
import socket
import struct
import sys
from typing import Any

# These are installed beside moto, and not beside the type checker.
import boto3  # type: ignore[import-not-found]
from botocore.exceptions import ClientError  # type: ignore[import-not-found]
from moto.server import ThreadedMotoServer  # type: ignore[import-not-found]

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


def enable_loopback() -> None:
    """Brings up the loopback interface, which is down in a new namespace."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def call(url: str, service: str, operation: str, parameters: dict[str, Any]) -> dict[str, Any]:
    client = boto3.client(service, endpoint_url=url)
    try:
        result = getattr(client, operation)(**parameters)
    except ClientError as error:
        return {"error": error.response["Error"]["Code"]}
    del result["ResponseMetadata"]
    return {"result": result}


def main() -> None:
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"This needs a network namespace with nothing but loopback, and found {interfaces}.")
    enable_loopback()

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    host, port = server.get_host_and_port()
    url = f"http://{host}:{port}"
    print(url, flush=True)
    for line in sys.stdin:
        print(json.dumps(call(url, *json.loads(line)), default=str), flush=True)


if __name__ == "__main__":
    main()
