"""nnU-Net's training pipeline for volumes: patches biased toward objects, and augmentation."""

import argparse
from pathlib import Path

from dalilite import fn, math, pipeline_def, types


def read(folder, pattern):
    files = sorted(map(str, Path(folder).glob(pattern)))
    volumes = fn.readers.numpy(files=files, shuffle_after_epoch=True, seed=1)
    return fn.reshape(volumes, layout="CDHW")


def sometimes(probability):
    return fn.random.coin_flip(probability=probability)


@pipeline_def(enable_conditionals=True)
def nnunet(folder, side=128):
    image, label, patch = read(folder, "*_x.npy"), read(folder, "*_y.npy"), [side] * 3
    start, end = fn.segmentation.random_object_bbox(
        label, format="start_end", foreground_prob=0.4, k_largest=2, cache_objects=True
    )
    anchor = fn.roi_random_crop(label, roi_start=start, roi_end=end, crop_shape=[1, *patch])
    anchor = fn.cast(anchor, dtype=types.INT32)
    image, label = fn.slice([image, label], anchor[1:], patch, axis_names="DHW")
    if sometimes(0.15):
        zoomed = fn.random.uniform(range=[0.7, 1.0]) * side
        image, label = fn.crop([image, label], crop_d=zoomed, crop_h=zoomed, crop_w=zoomed)
        image = fn.resize(image, size=patch, interp_type=types.INTERP_CUBIC)
        label = fn.resize(label, size=patch, interp_type=types.INTERP_NN)
    image, label = fn.flip(
        [image, label], horizontal=sometimes(0.5), vertical=sometimes(0.5), depthwise=sometimes(0.5)
    )
    if sometimes(0.15):
        image = fn.noise.gaussian(image, stddev=fn.random.uniform(range=[0, 0.33]))
    if sometimes(0.15):
        image = fn.gaussian_blur(image, sigma=fn.random.uniform(range=[0.5, 1.5]))
    if sometimes(0.15):
        image = image * fn.random.uniform(range=[0.7, 1.3])
    if sometimes(0.15):
        low, high = fn.reductions.min(image), fn.reductions.max(image)
        image = math.clamp(image * fn.random.uniform(range=[0.65, 1.5]), low, high)
    return image, label


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with NAME_x.npy, float32 CDHW, and NAME_y.npy, uint8 1DHW")
    pipe = nnunet(parser.parse_args().folder, batch_size=2, num_threads=2, device_id=None)
    print(*(batch.as_array().shape for batch in pipe.run()))
