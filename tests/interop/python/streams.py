"""StreamInvoke, which only older SDKs have, in both directions.

`streams.py serve` is a provider that counts to three and then fails. `streams.py PORT FOLDER` asks a served
fs provider for the names in a folder, and `streams.py query FOLDER` is a program that asks its monitor for them.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import pulumi
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import proto, settings
from pulumi.runtime.proto import provider_pb2_grpc

# The type checker sees the current SDK, whose stubs lack StreamInvoke.
stubs: Any = provider_pb2_grpc


def struct(**fields: float | str) -> Struct:
    result = Struct()
    result.update(fields)
    return result


class Counter(stubs.ResourceProviderServicer):  # type: ignore[misc]
    def GetPluginInfo(self, request: object, context: grpc.ServicerContext) -> proto.PluginInfo:
        return proto.PluginInfo()

    def StreamInvoke(
        self, request: proto.InvokeRequest, context: grpc.ServicerContext
    ) -> Iterator[proto.InvokeResponse]:
        for number in (1, 2, 3):
            response = proto.InvokeResponse()
            getattr(response, "return").CopyFrom(struct(n=number))
            yield response
        yield proto.InvokeResponse(failures=[proto.CheckFailure(property="n", reason="ran out")])


def serve() -> None:
    server = grpc.server(ThreadPoolExecutor(2))
    stubs.add_ResourceProviderServicer_to_server(Counter(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()


def list_names(port: str, folder: str) -> None:
    provider = stubs.ResourceProviderStub(grpc.insecure_channel(f"127.0.0.1:{port}"))
    for response in provider.StreamInvoke(proto.InvokeRequest(tok="fs:index:list", args=struct(path=folder))):
        print(getattr(response, "return")["name"])


def export_names(folder: str) -> None:
    monitor: Any = settings.get_monitor()
    responses = monitor.StreamInvoke(proto.ResourceInvokeRequest(tok="fs:index:list", args=struct(path=folder)))
    pulumi.export("names", [getattr(response, "return")["name"] for response in responses])


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    elif sys.argv[1] == "query":
        export_names(sys.argv[2])
    else:
        list_names(sys.argv[1], sys.argv[2])
