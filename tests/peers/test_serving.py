"""The serving example behind a real web server, with many clients at once."""

import json
import socket
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import uvicorn

from examples import serve
from tests.helpers.support import encode, picture

GOOD = [encode(picture(200 + 9 * at, 300 - 7 * at, seed=at)).tobytes() for at in range(8)]
HUGE_CLAIM = GOOD[0].replace(b"\x08\x00\xc8\x01\x2c", b"\x08\xff\xff\xff\xff", 1)
BAD = [b"", b"<html>", b"/etc/hostname", GOOD[0][:300], GOOD[0][:-900], HUGE_CLAIM]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.AvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(2352, 1000)
    )


@pytest.fixture
def post(model):
    """Sends a body, and returns the status and the answer."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(serve.make_app(model), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/classify"
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def send(body):
            try:
                with client.open(url, body) as response:
                    return response.status, json.load(response)
            except urllib.error.HTTPError as refusal:
                with refusal:
                    return refusal.status, json.load(refusal)

        yield send
        server.should_exit = True
        thread.join()


def test_each_client_gets_its_own_answer_among_bad_uploads(post, model):
    images = torch.from_numpy(np.stack(serve.prepare(GOOD)))
    labels = model(images).topk(5).indices.tolist()
    assert len(set(map(tuple, labels))) == len(GOOD)
    expected = [(200, {"labels": one}) for one in labels]
    expected += [(400, {"detail": "cannot decode the image"})] * len(BAD)
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(post, (GOOD + BAD) * 10)) == expected * 10


def test_a_large_upload_is_refused(post, monkeypatch):
    monkeypatch.setattr(serve, "LARGEST_UPLOAD", 1000)
    assert post(GOOD[0])[0] == 413
