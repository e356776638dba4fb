"""SimCLR's training pipeline: two views of each image."""

import argparse

from dalilite import fn, pipeline_def, types

MEAN = [0.485 * 255, 0.456 * 255, 0.406 * 255]
STD = [0.229 * 255, 0.224 * 255, 0.225 * 255]


def view(images, size):
    images = fn.random_resized_crop(images, size=[size, size])
    if fn.random.coin_flip(probability=0.8):
        images = fn.color_twist(
            images,
            brightness=fn.random.uniform(range=[0.2, 1.8]),
            contrast=fn.random.uniform(range=[0.2, 1.8]),
            saturation=fn.random.uniform(range=[0.2, 1.8]),
            hue=fn.random.uniform(range=[-72, 72]),
        )
    if fn.random.coin_flip(probability=0.2):
        grey = fn.color_space_conversion(images, image_type=types.RGB, output_type=types.GRAY)
        images = fn.cat(grey, grey, grey, axis=2)
    if fn.random.coin_flip():
        images = fn.gaussian_blur(images, window_size=23, sigma=fn.random.uniform(range=[0.1, 2]))
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip())


@pipeline_def(enable_conditionals=True)
def simclr(folder, size=224):
    files, _ = fn.readers.file(file_root=folder, random_shuffle=True, name="Reader")
    images = fn.decoders.image(files)
    return view(images, size), view(images, size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with a folder of images for each class")
    pipe = simclr(parser.parse_args().folder, batch_size=32, num_threads=2, device_id=None)
    print(*(batch.as_array().shape for batch in pipe.run()))
