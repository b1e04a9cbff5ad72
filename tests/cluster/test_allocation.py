import pytest

from phaseline.cli.ray_option import normalize_ray_option
from phaseline.cluster.allocation import allocate_workers


@pytest.mark.parametrize(
    ("nodes", "task_count", "expected"),
    [
        ([{"CPU": 2}, {"CPU": 1}, {}], 100, [(1, 0)] * 3),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 2}], 100, [(8, 1), (8, 1), (1, 0), (1, 0)]),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 2}], 1, [(8, 1)]),
        ([{"CPU": 16}], 4, [(4, 0)] * 4),
        ([{"CPU": 4}, {"CPU": 4}], 1, [(4, 0)]),
        ([{}], 5, [(1, 0)]),
    ],
)
def test_each_gpu_and_each_other_core_gets_a_worker(nodes, task_count, expected):
    assert allocate_workers(nodes, task_count) == expected


@pytest.mark.parametrize("rest", ["", "--out o", "model a.mp4", "s3://bucket/a:1", "C:\\videos"])
def test_a_bare_ray_option_takes_no_other_argument_for_its_address(rest):
    assert normalize_ray_option(["predict", "--ray", *rest.split()]) == [
        "predict",
        "--ray=local",
        *rest.split(),
    ]


@pytest.mark.parametrize("address", ["auto", "head:6379", "[::1]:6379", "ray://head:10001"])
def test_an_address_is_kept(address):
    assert normalize_ray_option(["--ray", address]) == ["--ray", address]
