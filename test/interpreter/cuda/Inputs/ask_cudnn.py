"""Puts the graphs that the stand-in recorded to the real cuDNN, which needs no GPU to propose engines for one:
ask_cudnn.py LIBCUDNN GRAPHS

cuDNN must accept every descriptor. On an A100 and on an H100 it must have an engine that the backend would take for
every attention, and for some convolution of each kind. The toolkit's stub of the driver must be loaded.
"""

import ctypes
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

LIBRARY = Path(sys.argv[1])
DNN = ctypes.CDLL(str(LIBRARY))
HEADER = (LIBRARY.parent.parent / "include" / "cudnn_graph.h").read_text()
NAMES = {name: int(number) for name, number in re.findall(r"CUDNN_(\w+) +(?:CUDNN_\w+ +)?= (\d+)", HEADER)}
DESCRIPTORS = NAMES["TYPE_BACKEND_DESCRIPTOR"]
ELEMENTS: dict[int, Any] = {
    DESCRIPTORS: ctypes.c_void_p,
    NAMES["TYPE_INT64"]: ctypes.c_int64,
    NAMES["TYPE_BOOLEAN"]: ctypes.c_bool,
    NAMES["TYPE_CHAR"]: ctypes.c_char,
}
INEXACT = ("DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION", "FFT", "NONDETERMINISTIC", "WINOGRAD")
COMMON = {
    "cudaDeviceId": 0,
    "driverVer": 13000,
    "isTccDriver": 0,
    "l2CacheSize": 40 << 20,
    "maxBlockSize": [1024, 1024, 64],
    "maxCtasPerSM": 32,
    "maxGridSize": [2**31 - 1, 65535, 65535],
    "maxRegistersPerSM": 65536,
    "maxSharedMemoryPerBlock": 49152,
    "maxThreadsPerBlock": 1024,
    "maxThreadsPerSM": 2048,
    "memClockRateKHz": 1593000,
    "pciDeviceId": 0,
    "regsPerBlock": 65536,
    "reservedSharedMemoryPerBlock": 1024,
    "smClockRateKHz": 1410000,
    "supportCoopLaunch": 1,
    "totalGlobalMem": 80 << 30,
    "warpSize": 32,
}
DEVICES = [
    {"deviceName": "A100", "deviceVer": 800, "multiProcessorCount": 108, "maxSharedMemoryPerBlockOptin": 166912},
    {"deviceName": "H100", "deviceVer": 900, "multiProcessorCount": 132, "maxSharedMemoryPerBlockOptin": 232448},
]


def check(status: int) -> None:
    if status:
        detail = ctypes.create_string_buffer(1024)
        DNN.cudnnGetLastErrorString(detail, ctypes.c_size_t(len(detail)))
        raise RuntimeError(f"status {status}: {detail.value.decode()}")


def create(kind: int) -> ctypes.c_void_p:
    descriptor = ctypes.c_void_p()
    check(DNN.cudnnBackendCreateDescriptor(kind, ctypes.byref(descriptor)))
    return descriptor


def array(holds: int, elements: Any) -> Any:
    return (ELEMENTS.get(holds, ctypes.c_int32) * len(elements))(*elements)


def make(kind: int, *attributes: Any) -> ctypes.c_void_p:
    """An attribute is its name, its type and its elements. An element that is a list is a descriptor to make."""
    descriptor = create(kind)
    for name, holds, elements in attributes:
        values = array(holds, [make(*element) if isinstance(element, list) else element for element in elements])
        check(DNN.cudnnBackendSetAttribute(descriptor, name, holds, ctypes.c_int64(len(values)), values))
    check(DNN.cudnnBackendFinalize(descriptor))
    return descriptor


def read(descriptor: int | ctypes.c_void_p, name: str, holds: int, kind: str = "") -> list[Any]:
    count = ctypes.c_int64()

    def get(values: Any) -> None:
        handle = ctypes.c_void_p(descriptor) if isinstance(descriptor, int) else descriptor
        wanted = ctypes.c_int64(len(values or ()))
        check(DNN.cudnnBackendGetAttribute(handle, NAMES[name], holds, wanted, ctypes.byref(count), values))

    get(None)
    values = array(holds, [create(NAMES[kind]) if kind else 0 for _ in range(count.value)])
    if count.value:
        get(values)
    return list(values)[: count.value]


def has_engine(graph: ctypes.c_void_p, device: dict[str, Any], banned: set[int]) -> bool:
    text = json.dumps(COMMON | device).encode() + b"\0"
    properties = make(
        NAMES["BACKEND_DEVICEPROP_DESCRIPTOR"], (NAMES["ATTR_DEVICEPROP_JSON_REPRESENTATION"], NAMES["TYPE_CHAR"], text)
    )
    for mode in ("HEUR_MODE_A", "HEUR_MODE_FALLBACK"):
        heuristics = make(
            NAMES["BACKEND_ENGINEHEUR_DESCRIPTOR"],
            (NAMES["ATTR_ENGINEHEUR_OPERATION_GRAPH"], DESCRIPTORS, [graph]),
            (NAMES["ATTR_ENGINEHEUR_MODE"], NAMES["TYPE_HEUR_MODE"], [NAMES[mode]]),
            (NAMES["ATTR_ENGINEHEUR_DEVICEPROP"], DESCRIPTORS, [properties]),
        )
        for config in read(heuristics, "ATTR_ENGINEHEUR_RESULTS", DESCRIPTORS, "BACKEND_ENGINECFG_DESCRIPTOR"):
            [engine] = read(config, "ATTR_ENGINECFG_ENGINE", DESCRIPTORS, "BACKEND_ENGINE_DESCRIPTOR")
            if banned.isdisjoint(read(engine, "ATTR_ENGINE_NUMERICAL_NOTE", NAMES["TYPE_NUMERICAL_NOTE"])):
                return True
    return False


def main() -> None:
    answers: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for line in set(Path(sys.argv[2]).read_text().splitlines()):
        name, described = json.loads(line)
        types = re.findall(rf"\[{NAMES['ATTR_TENSOR_DATA_TYPE']},\d+,\[(\d+)", line)
        notes = [*INEXACT, "TENSOR_CORE"] if set(types) == {str(NAMES["DATA_FLOAT"])} else INEXACT
        graph = make(*described)
        for device in DEVICES:
            banned = {NAMES[f"NUMERICAL_NOTE_{note}"] for note in notes}
            answers[str(device["deviceName"]), name].append(has_engine(graph, device, banned))
    for (device_name, name), found in sorted(answers.items()):
        print(f"On an {device_name} cuDNN has an engine for {sum(found)} of {len(found)}: {name}")
    if not answers or not all((all if "attention" in name else any)(found) for (_, name), found in answers.items()):
        sys.exit("cuDNN lacks engines")


main()
