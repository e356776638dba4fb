"""EfficientNet's training pipeline, with AutoAugment."""

import argparse

from dalilite import fn, pipeline_def, types
from dalilite.auto_aug import auto_augment

MEAN = [0.485 * 255, 0.456 * 255, 0.406 * 255]
STD = [0.229 * 255, 0.224 * 255, 0.225 * 255]


@pipeline_def(enable_conditionals=True)
def efficientnet(folder, size=224):
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True, name="Reader")
    images = fn.decoders.image_random_crop(files, num_attempts=100)
    images = fn.resize(images, size=[size, size], interp_type=types.INTERP_LINEAR)
    images = fn.flip(images, horizontal=fn.random.coin_flip())
    images = auto_augment.auto_augment_image_net(images, shape=[size, size])
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD), labels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with a folder of images for each class")
    pipe = efficientnet(parser.parse_args().folder, batch_size=64, num_threads=2, device_id=None)
    print(*(batch.as_array().shape for batch in pipe.run()))
