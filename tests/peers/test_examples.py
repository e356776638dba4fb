import numpy as np
import transformers

from examples import whisper
from tests.sounds import tone, write
from tests.support import samples


def test_whisper_features_match_the_transformers_extractor(tmp_path):
    clips = [tone(frames, seed=frames)[:, 0] for frames in (100, 51_234, 500_000)]
    for index, clip in enumerate(clips):
        (tmp_path / f"{index}.wav").write_bytes(write(clip, subtype="FLOAT"))
    extractor = transformers.WhisperFeatureExtractor()

    ((batch,),) = whisper.features(tmp_path)

    expected = extractor(clips, sampling_rate=16000, return_tensors="np").input_features
    np.testing.assert_allclose(samples(batch), expected, rtol=0, atol=1e-3, strict=True)
