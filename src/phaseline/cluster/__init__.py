"""The Ray executor. Ray itself is imported when the first task is submitted."""

from phaseline.cluster.executor import RayCluster

__all__ = ["RayCluster"]
