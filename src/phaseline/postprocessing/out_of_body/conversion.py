"""Converts SigLIP's weights to an OpenVINO graph: `python -m` this module with WEIGHTS and GRAPH_PATH.

It runs as a child process, so that PyTorch's memory is released before the scan starts. On failure it prints
the cause to stdout and exits with status 1.
"""

import sys

import openvino as ov

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import log_message
from phaseline.encoders.siglip import SiglipImageEncoder
from phaseline.encoders.weights import read_weights
from phaseline.postprocessing.out_of_body.network import INPUT_SIZE, WEIGHTS_VARIABLE
from phaseline.runtime.conversion import convert_network


def convert_weights(weights: str, graph_path: str) -> None:
    offline_hint = f"set {WEIGHTS_VARIABLE} to its path"
    network = SiglipImageEncoder(read_weights(weights, offline_hint), weights, INPUT_SIZE)
    log_message("Preparing the out-of-body detector, once")
    model = convert_network(network, weights, [network.create_example_input()])
    ov.save_model(model, graph_path, compress_to_fp16=False)


if __name__ == "__main__":
    try:
        convert_weights(*sys.argv[1:])
    except (PhaselineError, OSError, RuntimeError) as error:
        print(describe_error(error))
        sys.exit(1)
