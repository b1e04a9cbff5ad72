import math

import pytest
import torch
import torchvision
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from phaseline.core.errors import PhaselineError
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.encoders.c3d import C3D
from phaseline.encoders.factory import build_encoder
from phaseline.encoders.i3d import I3D
from phaseline.encoders.inception_bilstm import InceptionBiLSTM


@pytest.fixture(autouse=True)
def _seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def count_parameters(network):
    return sum(weight.numel() for weight in network.parameters())


def test_parameter_counts_match_the_published_networks():
    with torch.device("meta"):
        i3d, c3d = I3D(64), C3D(16, 112)
        assert i3d(torch.empty(1, 3, 64, 224, 224)).shape == (1, 1024)
        assert c3d(torch.empty(2, 3, 16, 112, 112)).shape == (2, 4096)
    assert count_parameters(i3d) + 1025 * 400 == 12_697_264
    assert count_parameters(c3d) + 4097 * 487 == 79_991_015
    assert c3d.fc6.weight.shape == (4096, 8192)


def test_i3d_loads_the_kinetics_checkpoint_layout():
    units = ["Conv3d_1a_7x7", "Conv3d_2b_1x1", "Conv3d_2c_3x3"] + [
        f"Mixed_{block}.{branch}"
        for block in ("3b", "3c", "4b", "4c", "4d", "4e", "4f", "5b", "5c")
        for branch in ("b0", "b1a", "b1b", "b2a", "b2b", "b3b")
    ]
    parts = ["conv3d.weight", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"]
    network = I3D(64, 0.1)
    state_dict = network.state_dict()
    checkpoint = {
        f"{unit}.{part}": torch.rand_like(state_dict[f"{unit}.{part}"]) for unit in units for part in parts
    }
    network.load_weights(
        checkpoint | {"logits.conv3d.weight": torch.ones(400, 1024, 1, 1, 1)}, "rgb_imagenet.pt"
    )
    assert all(torch.equal(network.state_dict()[name], checkpoint[name]) for name in checkpoint)
    with pytest.raises(PhaselineError, match=r"flow\.pt: .* has shape \[6, 2, 7, 7, 7\]"):
        network.load_weights(
            checkpoint | {"Conv3d_1a_7x7.conv3d.weight": torch.ones(6, 2, 7, 7, 7)}, "flow.pt"
        )


def test_c3d_loads_the_sports_1m_checkpoint_layout():
    layers = ["conv1", "conv2", "conv3a", "conv3b", "conv4a", "conv4b", "conv5a", "conv5b", "fc6", "fc7"]
    network = C3D(16, 112, 0.05)
    names = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
    checkpoint = {name: torch.rand_like(network.get_parameter(name)) for name in names}
    network.load_weights(
        checkpoint | {"fc8.weight": torch.ones(487, 4096), "fc8.bias": torch.ones(487)}, "c3d.pickle"
    )
    assert all(torch.equal(network.get_parameter(name), checkpoint[name]) for name in checkpoint)


def test_inflated_i3d_on_a_static_video_matches_googlenet():
    googlenet = torchvision.models.googlenet(aux_logits=False, init_weights=False).eval()
    for layer in googlenet.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    network = I3D(64).eval()
    network.load_weights(googlenet.state_dict(), "googlenet.pth")
    # torchvision pads the first layer by (3, 3), where TensorFlow and I3D pad it by (2, 3).
    googlenet.conv1.conv.padding, googlenet.fc = (0, 0), nn.Identity()
    image = torch.randn(1, 3, 32, 32)
    expected = googlenet(nn.functional.pad(image, (2, 3, 2, 3)))
    # Simulate an infinite static video: repeat the input over the temporal kernel of each layer.
    activations = image[:, :, None]
    for layer in network.get_layers():
        activations = layer.run(activations.expand(-1, -1, layer.kernel, -1, -1), 0, 0)
    torch.testing.assert_close(activations.flatten(1), expected, rtol=1e-3, atol=1e-4 * float(expected.max()))


@pytest.mark.parametrize("size", [32, 37])
def test_i3d_downsamples_time_by_eight_with_same_padding(size):
    activations, shapes = torch.ones(1, 3, 64, size, size), []
    for layer in I3D(64, 0.05).get_layers():
        activations = layer.run(activations, layer.pad_before, layer.pad_after)
        shapes.append(tuple(activations.shape[2:4]))
    stages = [(32, 2), (32, 4), (32, 8), (16, 16), (8, 32)]
    assert list(dict.fromkeys(shapes)) == [(depth, math.ceil(size / stride)) for depth, stride in stages]


@pytest.mark.parametrize(
    "build_network",
    [
        lambda: I3D(64, 0.1),
        lambda: I3D(40, 0.1),
        lambda: I3D(16, 0.1),
        lambda: C3D(16, 16, 0.05),
        lambda: C3D(48, 16, 0.05),
        lambda: InceptionBiLSTM(
            4, build_encoder(EncoderSettings(name="test_resnet", weights="none", size=16))
        ),
    ],
)
def test_shared_computation_matches_per_clip_inference(build_network):
    network = build_network().train()
    video = torch.randn(2, 3, network.frame_count + 3 * network.hop, 16, 16) * 50
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            layer.momentum = 1.0
            nn.init.normal_(layer.bias)
    clips = torch.stack(
        [sample[:, index * network.hop :][:, : network.frame_count] for sample in video for index in range(4)]
    )
    network(clips)  # Sets the batch norm statistics. Without them, the activations vanish.
    expected = network.eval()(clips)
    assert (expected[0] - expected[1]).abs().max() > 0.01
    torch.testing.assert_close(network(video), expected, rtol=1e-3, atol=1e-3)


def test_shared_computation_saves_most_i3d_flops():
    def count_flops_per_clip(frame_count):
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            clip_count = len(I3D(64).eval()(torch.empty(1, 3, frame_count, 224, 224)))
        return counter.get_total_flops() / clip_count

    assert count_flops_per_clip(320) < 0.45 * count_flops_per_clip(64)


@pytest.mark.parametrize(("name", "file"), [("i3d", "rgb_imagenet.pt"), ("c3d", "c3d.pickle")])
def test_missing_weights_error_names_the_download_url(name, file):
    with pytest.raises(PhaselineError, match=f"needs pretrained weights: .*{file} from https.*weights=none"):
        build_encoder(EncoderSettings(name=name, breadth=0.05))


def test_frame_count_must_be_a_multiple_of_the_temporal_stride():
    with pytest.raises(PhaselineError, match="multiple of 8"):
        build_encoder(EncoderSettings(name="i3d", weights="none", frames=20))


def test_weights_are_loaded_from_the_configured_file(tmp_path):
    tensors = I3D(64, 0.05).state_dict()
    torch.save(tensors, tmp_path / "i3d.pt")
    encoder = build_encoder(
        EncoderSettings(name="i3d", weights=str(tmp_path / "i3d.pt"), breadth=0.05), seed=1
    )
    torch.testing.assert_close(encoder.network.state_dict(), tensors)


def test_c3d_input_is_bgr_minus_the_sports_1m_mean():
    encoder, conv_inputs = (
        build_encoder(EncoderSettings(name="c3d", weights="none", size=16, breadth=0.05)),
        [],
    )
    encoder.network.conv1.register_forward_pre_hook(lambda _, inputs: conv_inputs.append(inputs[0]))
    encoder(torch.tensor([200, 100, 0], dtype=torch.uint8).expand(1, 16, 16, 16, 3))
    assert conv_inputs[0][0, :, 8, 8, 8].tolist() == pytest.approx([-90.25, 2.34, 98.59], abs=1e-3)
