"""`show` without an output: who can reach it, and what it leaves behind."""

import os
import re
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_it_listens_on_loopback_alone_and_leaves_nothing(tmp_path, stop):
    (tmp_path / "walk.csv").write_text("time,x1,x2\n0,0,0\n1,0.5,0.5\n")
    with subprocess.Popen(
        [sys.executable, "-m", "ioc_imitation", "show", "ocp1", "walk.csv", "--no-browser"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            [(port, path)] = re.findall(r"http://127\.0\.0\.1:(\d+)(/\S+)", process.stderr.readline())
            sockets = psutil.Process(process.pid).net_connections("all")
            assert [tuple(each.laddr) for each in sockets] == [("127.0.0.1", int(port))]
            status, page = get(int(port), path)
            assert status == 200 and b'"labels":["walk"]' in page
            assert [get(int(port), other)[0] for other in ("/", "/walk.csv")] == [404, 404]
            assert psutil.Process(process.pid).children(recursive=True) == []

            process.send_signal(stop)
            assert process.wait(60) == (0 if stop == signal.SIGINT else -stop)
            assert process.stderr.read() == ""
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
        finally:
            process.kill()
