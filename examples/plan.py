"""Asks a rocpmc daemon for a plan. From the root of the checkout:

pip install grpcio grpcio-tools
mkdir -p target/python
python -m grpc_tools.protoc -I proto --python_out=target/python --pyi_out=target/python \
    --grpc_python_out=target/python rocpmc/v1/counters.proto
PYTHONPATH=target/python python examples/plan.py unix:/run/rocpmc/rocpmc.sock gfx942 FETCH_SIZE WRITE_SIZE
"""

import argparse
import sys

import grpc
from rocpmc.v1.counters_pb2 import PlanRequest, PlanResponse
from rocpmc.v1.counters_pb2_grpc import CountersStub


def plan(address: str, arch: str, counters: list[str]) -> PlanResponse:
    # For a Unix socket, gRPC's default authority is the escaped path, which the daemon's HTTP/2 library refuses.
    with grpc.insecure_channel(address, options=[("grpc.default_authority", "localhost")]) as channel:
        response: PlanResponse = CountersStub(channel).Plan(PlanRequest(arch=arch, counters=counters), timeout=30)
        return response


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a pmc: line for each pass.")
    parser.add_argument("address", help="unix:PATH, or 127.0.0.1:PORT")
    parser.add_argument("arch", help="such as gfx942")
    parser.add_argument("counters", nargs="+")
    args = parser.parse_args()
    try:
        response = plan(args.address, args.arch, args.counters)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    for one_pass in response.passes:
        print("pmc:", *one_pass.counters)


if __name__ == "__main__":
    main()
