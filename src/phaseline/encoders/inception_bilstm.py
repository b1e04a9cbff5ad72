"""InceptionV3 on each frame, then a bidirectional LSTM over the clip: a CNN-RNN."""

import torch
from torch import Tensor, nn

from phaseline.encoders.encoder import Encoder
from phaseline.encoders.windows import WindowedLayer, WindowedNetwork

_HIDDEN_SIZE = 256


class InceptionBiLSTM(WindowedNetwork):
    hop = 1
    width = 2 * _HIDDEN_SIZE

    def __init__(self, frame_count: int, cnn: Encoder) -> None:
        super().__init__(frame_count)
        self.cnn, self.mean, self.std = cnn.network, cnn.spec.mean, cnn.spec.std
        self.lstm = nn.LSTM(cnn.width, _HIDDEN_SIZE, batch_first=True, bidirectional=True)

    def _encode_frames(self, video: Tensor, *_padding: int) -> Tensor:
        features = self.cnn(video.transpose(1, 2).flatten(0, 1))
        return features.reshape(video.shape[0], video.shape[2], -1, 1, 1).transpose(1, 2)

    def get_layers(self) -> list[WindowedLayer]:
        return [WindowedLayer(self._encode_frames)]

    def pool_features(self, activations: Tensor) -> Tensor:
        states = self.lstm(activations.flatten(2).transpose(1, 2))[0]
        return torch.cat([states[:, -1, :_HIDDEN_SIZE], states[:, 0, _HIDDEN_SIZE:]], 1)
