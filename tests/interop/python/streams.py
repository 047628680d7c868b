"""StreamInvoke, which only older SDKs have, in both directions.

`streams.py serve` is a provider that counts to three and then fails. `streams.py PORT FOLDER` asks a served
fs provider for the names in a folder.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import proto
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


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        list_names(sys.argv[1], sys.argv[2])
