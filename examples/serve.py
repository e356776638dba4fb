"""Classify uploaded images behind FastAPI: ``python -m examples.serve``, and then

curl --data-binary @cat.jpg localhost:8000/classify
"""

import argparse

import timm
import torch
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

import dalilite
from dalilite import fn, types
from dalilite.pipeline import DataNode
from dalilite.recipes import MEAN, STD

LARGEST_UPLOAD = 20 << 20


@dalilite.compile
def prepare(file: DataNode) -> DataNode:
    image = fn.resize(fn.decoders.image(file), resize_shorter=235, interp_type=types.INTERP_CUBIC)
    return fn.crop_mirror_normalize(image, crop=[224, 224], mean=MEAN, std=STD)


def make_app(model: torch.nn.Module) -> FastAPI:
    app = FastAPI()

    def best_labels(upload: bytes) -> list[int]:
        try:
            image = torch.from_numpy(prepare(upload))
        except ValueError as error:  # The upload is no image, or a damaged one.
            # Our message has paths of the server's code, so the client gets another.
            raise HTTPException(400, "cannot decode the image") from error
        with torch.inference_mode():
            return model(image[None])[0].topk(5).indices.tolist()

    @app.post("/classify")
    async def classify(request: Request) -> dict[str, list[int]]:
        upload = bytearray()
        async for chunk in request.stream():
            upload += chunk
            if len(upload) > LARGEST_UPLOAD:
                raise HTTPException(413, "the image is too large")
        return {"labels": await run_in_threadpool(best_labels, bytes(upload))}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    uvicorn.run(make_app(network), port=port)
