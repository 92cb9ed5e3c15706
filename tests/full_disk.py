"""Runs a leg on a small disk, which fills up at the worst moments. See test_faults.py."""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from helpers import NumberTask, credits, model
from scripted import Say, Server

from unstuck import UnstuckError
from unstuck.engine import Lab, Sandbox

disk = Path(sys.argv[1])
filler = disk / "filler"


def fill():
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))


def script(request):
    number = len(server.requests)
    work = f"echo {number} > number"
    if number == 2:  # while a reply is being paid for
        fill()
        threading.Timer(2, filler.unlink).start()
    if number == 3:  # while a command runs, the first time
        work = f"[ -e {disk}/once ] || {{ touch {disk}/once; cat /dev/zero > {filler}; }}; {work}"
    return Say("long " * 2000, calls=(("bash", {"command": work}), ("submit", {})))


server = Server(script)
lab = Lab(disk / "store", Sandbox(isolated=False), quiet=True)
leg = lab.leg(NumberTask(), model(server), 1)
filler.write_bytes(bytes(30 * 2**20))  # too little room to begin
stops = 0
while stops < 5:
    try:
        lab.run(leg, credits(4))
        break
    except (UnstuckError, OSError):
        stops += 1
        filler.unlink()

trace = lab.store.read(leg.run)
counts = {"stops": stops, "calls": len(server.requests), "credits": trace.spend.credits}
print(json.dumps(counts | {"scores": [attempt.score for attempt in trace.attempts]}))
