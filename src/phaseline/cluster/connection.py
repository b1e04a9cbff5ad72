"""Starts a private local Ray cluster, or connects to a running one."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from phaseline.core.errors import PhaselineError, describe_error

_CONNECT_TIMEOUT_SECONDS = 10.0
_OBJECT_STORE_BYTES = 2**30  # Ray's default is a third of the RAM; it only stores models and results.


def _reload_ray_config() -> None:
    """Ray reads its environment variables on import, and caches the first authentication token."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _disable_address_probe() -> Iterator[None]:
    """Stop Ray from finding its address through a public DNS server's route and binding all interfaces.

    With cluster mode disabled, new nodes use the loopback address. A driver uses its node's address.
    """
    from ray._private import ray_constants

    with (
        patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        yield


@contextmanager
def isolate_nodes() -> Iterator[str]:
    """Nodes started in this context make no external connection, and only this user can reach them.

    Yields a private directory for their logs and sockets. If a Ray version lacks a patched attribute,
    `AttributeError` is raised before any node starts.
    """
    from ray._private.node import Node

    with ExitStack() as stack:
        stack.callback(_reload_ray_config)
        stack.enter_context(_disable_address_probe())
        stack.enter_context(
            patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        )
        # The API server queries cloud metadata endpoints, even with no dashboard and no usage
        # reports, and no option disables it. The two monitors only slow down start-up.
        for method_name in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch.object(Node, method_name))
        _reload_ray_config()
        parent_directory = "/tmp" if os.name == "posix" else None  # Socket paths are limited to ~100 bytes.
        yield stack.enter_context(
            tempfile.TemporaryDirectory(prefix="ray-", dir=parent_directory, ignore_cleanup_errors=True)
        )


def _require_listening(address: str) -> None:
    """Fail fast on an unreachable `address`, which Ray would retry for many minutes."""
    from ray._private.services import get_ray_address_from_environment

    resolved_address = get_ray_address_from_environment(address, None) if address == "auto" else address
    url = urlsplit(resolved_address if "://" in resolved_address else f"//{resolved_address}")
    if not url.port:
        raise ValueError("is neither HOST:PORT nor auto")
    socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_SECONDS).close()


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connect for the duration of the context. An existing Ray connection is reused, and left open."""
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_disable_address_probe())
        options: dict[str, Any] = {}
        if address == "local":
            options = {
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
                "resources": {"TPU": 0},  # TPU detection queries a cloud metadata endpoint.
                "_temp_dir": stack.enter_context(isolate_nodes()),
            }
        stack.callback(ray.shutdown)
        try:
            if address != "local":
                _require_listening(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:  # Ray raises plain `Exception` on some start-up failures.
            raise PhaselineError(f"--ray {address}: {describe_error(error)}") from None
        yield
