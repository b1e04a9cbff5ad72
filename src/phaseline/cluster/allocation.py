"""Allocates a cluster's CPUs and GPUs to workers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class WorkerResources(NamedTuple):
    cpus: int
    gpus: int


def allocate_workers(nodes: Iterable[Mapping[str, float]], task_count: int) -> list[WorkerResources]:
    """Allocate one worker per GPU, with an equal part of its node's cores, then one per core elsewhere.

    If there are fewer tasks than cores, each worker gets several cores.
    """
    capacities = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    workers = [WorkerResources(cpus // gpus, 1) for cpus, gpus in capacities if cpus for _ in range(gpus)]
    cpu_only_nodes = [cpus for cpus, gpus in capacities if cpus and not gpus]
    cpus_per_worker = max(1, sum(cpu_only_nodes) // max(1, task_count - len(workers)))
    for cpus in cpu_only_nodes:
        workers += [WorkerResources(min(cpus_per_worker, cpus), 0)] * max(1, cpus // cpus_per_worker)
    return workers[:task_count] or [WorkerResources(1, 0)]  # The request lets an empty cluster autoscale.
