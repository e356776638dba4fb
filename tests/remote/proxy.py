"""A proxy on loopback that delays or drops requests: ``python -m tests.remote.proxy PORT ...``."""

import asyncio
import contextlib
import subprocess
import sys
from pathlib import Path


@contextlib.contextmanager
def proxy(port, delay=0.0, drop_every=0):
    """Yields the port of a proxy to `port`, in a process of its own."""
    command = [sys.executable, "-m", __name__, str(port), str(delay), str(drop_every)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
    ) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


async def _serve(port, delay, drop_every):
    answers = 0

    async def forward(reader, writer, is_request):
        nonlocal answers
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 20):
                if is_request:
                    await asyncio.sleep(delay)
                elif drop_every and data.startswith(b"HTTP/"):
                    answers += 1
                    if answers % drop_every == 0:
                        writer.write(data[:-1])  # The answer breaks off.
                        return
                writer.write(data)

    async def connect(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
        await asyncio.gather(
            forward(client_reader, writer, True), forward(reader, client_writer, False)
        )

    server = await asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])))
